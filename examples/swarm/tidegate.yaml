pools:
  jobs:
    source: { type: redis, url: "redis://redis:6379", list: jobs }
    target: { type: swarm, service: "${STACK:-shop}_worker" }
    latency: 10s
    throughput: 5/s
    max: 8
    cooldown: 10s       # short, so that you soon see zero; the default is 1m
    drain_timeout: 1m   # a list cannot show who is in a job, so this is your word that every job fits in the grace
