pools:
  reports:
    source: { type: redis, url: "redis://redis:6379", list: jobs }
    target: { type: compose, service: job, warm: 10 } # finished containers to keep, for their logs
    mode: job         # a fresh container for each message, which is never stopped
    max: 4
    timezone: UTC     # yours, such as Europe/Berlin
    schedules:
      - { start: "0 22 * * *", end: "0 6 * * *", max: 0 }
