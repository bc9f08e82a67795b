x-app: &app
  build: { context: .., dockerfile: common/Dockerfile, args: { EXAMPLE: batch-overnight } }
  environment:
    BROKER: redis://redis:6379
    JOB_SECONDS: "5"
  depends_on:
    redis: { condition: service_healthy }

services:
  tidegate:
    extends: { file: ../common/services.yml, service: tidegate }
    depends_on: [job]
    volumes:
      - ./tidegate.yaml:/etc/tidegate/tidegate.yaml:ro

  # No `restart` policy: a job that has ended must stay ended.
  job:
    <<: *app
    command: [work]
    stop_grace_period: 5m
    init: true

  producer:
    <<: *app
    command: [produce, "20"]

  redis:
    image: redis:7-alpine
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
