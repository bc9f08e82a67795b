x-app: &app
  build: { context: .., dockerfile: common/Dockerfile, args: { EXAMPLE: celery } }
  environment:
    BROKER: redis://redis:6379
  depends_on:
    redis: { condition: service_healthy }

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

  redis:
    image: redis:7-alpine
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
