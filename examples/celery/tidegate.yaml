pools:
  jobs:
    source:
      type: redis
      url: redis://redis:6379
      framework: celery
      queue: jobs
      options: { acks_late: true }   # as in app.py
    target: { type: compose, service: worker }
    latency: 10s      # how long a task may wait
    throughput: 5/s   # what one worker does
    max: 8
    cooldown: 10s     # short, so that you soon see zero; the default is 1m
