budgets:
  db: 60              # the connections that the database can spare for workers

pools:
  orders:
    source: { type: redis, url: "redis://redis:6379", list: orders }
    target: { type: compose, service: orders }
    latency: 5s
    throughput: 5/s
    max: 10
    cooldown: 10s
    uses: { db: 10 }  # one worker's connection pool
    priority: 1       # served first when connections are short
    timezone: UTC     # yours, such as Europe/Berlin
    schedules:
      - { start: "2030-03-01 10:00", end: "2030-03-01 12:00", min: 4 }

  emails:
    source: { type: redis, url: "redis://redis:6379", list: emails }
    target: { type: compose, service: emails }
    latency: 30s
    throughput: 5/s
    max: 8
    cooldown: 10s
    uses: { db: 5 }
