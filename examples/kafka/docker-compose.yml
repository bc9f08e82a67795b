x-app: &app
  build: { context: .., dockerfile: common/Dockerfile, args: { EXAMPLE: kafka } }
  environment:
    BROKER: kafka:9092
  depends_on:
    kafka: { condition: service_healthy }

services:
  tidegate:
    extends: { file: ../common/services.yml, service: tidegate }
    depends_on: [worker]
    volumes:
      - ./tidegate.yaml:/etc/tidegate/tidegate.yaml:ro

  worker:
    extends: { file: ../common/services.yml, service: worker }
    <<: *app

  producer:
    <<: *app
    command: [produce]

  kafka:
    image: apache/kafka:4.0.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9092"]
      interval: 2s
      start_period: 1m
