x-app: &app
  build: { context: .., dockerfile: common/Dockerfile, args: { EXAMPLE: redis } }
  depends_on:
    redis: { condition: service_healthy }

services:
  tidegate:
    extends: { file: ../common/services.yml, service: tidegate }
    depends_on: [orders, emails]
    volumes:
      - ./tidegate.yaml:/etc/tidegate/tidegate.yaml:ro

  orders:
    extends: { file: ../common/services.yml, service: worker }
    <<: *app
    environment: { BROKER: "redis://redis:6379", QUEUE: orders }

  emails:
    extends: { file: ../common/services.yml, service: worker }
    <<: *app
    environment: { BROKER: "redis://redis:6379", QUEUE: emails }

  producer:
    <<: *app
    command: [produce]
    environment: { BROKER: "redis://redis:6379", QUEUE: orders }

  redis:
    image: redis:7-alpine
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
