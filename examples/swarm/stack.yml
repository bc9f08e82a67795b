version: "3.8"

x-app: &app
  image: ${APP_IMAGE:-tidegate-example}
  environment:
    BROKER: redis://redis:6379

services:
  worker:
    <<: *app
    command: [work]
    init: true
    # Swarm kills a worker this long after its signal.
    stop_grace_period: 1m

  producer:
    <<: *app
    command: [produce]
    deploy:
      restart_policy: { condition: on-failure }

  redis:
    image: ${REDIS_IMAGE:-redis:7-alpine}
    deploy:
      # One replica needs no load balancer, and without one Redis sees each worker's own address.
      endpoint_mode: dnsrr
