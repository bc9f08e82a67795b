pools:
  jobs:
    source: { type: sqs, queue_url: "http://sqs:5000/123456789012/jobs", region: us-east-1 }
    target: { type: compose, service: worker }
    latency: 10s      # how long a job may wait
    throughput: 5/s   # what one worker does
    max: 8
    cooldown: 10s     # short, so that you soon see zero; the default is 1m
