pools:
  jobs:
    source: { type: rabbitmq, url: "amqp://example:example@rabbitmq:5672", queue: jobs }
    target: { type: compose, service: worker }
    latency: 10s      # how long a job may wait
    throughput: 5/s   # what one worker does
    max: 8
    cooldown: 10s     # short, so that you soon see zero; the default is 1m
