# Tidegate beside Redis, a worker service and a producer.
#
#   docker compose up --build          a burst of jobs, workers for it, then none
#   docker compose run --rm producer   another burst
#   docker compose exec tidegate tidegate status

x-app: &app
  build:
    context: examples
    dockerfile: common/Dockerfile
    args:
      EXAMPLE: redis
      PYTHON_IMAGE: ${PYTHON_IMAGE:-python:3.13-slim}
  environment:
    BROKER: redis://redis:6379
  depends_on:
    redis: { condition: service_healthy }

services:
  tidegate:
    image: ${TIDEGATE_IMAGE:-tidegate:local}
    build:
      context: .
      args:
        RUST_IMAGE: ${RUST_IMAGE:-rust:1.95-bookworm}
        PROFILE: ${TIDEGATE_PROFILE:-release}
    restart: unless-stopped
    # `down` then stops Tidegate first, so that it starts no worker while the others are being removed.
    depends_on: [worker]
    volumes:
      - /var/run/docker.sock:/var/run/docker.sock
      - ./examples/redis/tidegate.yaml:/etc/tidegate/tidegate.yaml:ro
      - tidegate-state:/var/lib/tidegate

  # Leave the replica count at 1: Tidegate copies this container, and keeps it, stopped, at zero.
  worker:
    <<: *app
    command: [work]
    # Not `always`, which would start the stopped workers too after a reboot.
    restart: unless-stopped
    # For Compose's own stops, as when `up` trims the replicas. Tidegate's wait for as long as a job takes.
    stop_grace_period: 5m
    # Without an init process, a stop signal that comes before Python has set its handler is lost.
    init: true

  producer:
    <<: *app
    command: [produce]

  redis:
    image: ${REDIS_IMAGE:-redis:7-alpine}
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s

volumes:
  tidegate-state:
