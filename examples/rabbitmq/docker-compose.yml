x-app: &app
  build: { context: .., dockerfile: common/Dockerfile, args: { EXAMPLE: rabbitmq } }
  environment:
    BROKER: amqp://example:example@rabbitmq:5672/%2F
  depends_on:
    rabbitmq: { condition: service_healthy }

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

  rabbitmq:
    # Tidegate reads unacknowledged messages and rates from the management API.
    image: rabbitmq:4-management-alpine
    environment:
      RABBITMQ_DEFAULT_USER: example
      RABBITMQ_DEFAULT_PASS: example
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "5672"]
      interval: 2s
      start_period: 1m
