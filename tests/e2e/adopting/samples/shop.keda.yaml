apiVersion: v1
kind: Secret
metadata: { name: kafka-login, namespace: shop }
data:
  sasl: c2NyYW1fc2hhNTEy
  username: aHVudGVyMg==
  password: aHVudGVyMg==
stringData:
  tls: enable
  ca: hunter2
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: { name: kafka, namespace: shop }
spec:
  secretTargetRef:
    - { parameter: sasl, name: kafka-login, key: sasl }
    - { parameter: username, name: kafka-login, key: username }
    - { parameter: password, name: kafka-login, key: password }
    - { parameter: tls, name: kafka-login, key: tls }
    - { parameter: ca, name: kafka-login, key: ca }
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: billing
  namespace: shop
  annotations:
    autoscaling.keda.sh/paused: "true"
spec:
  scaleTargetRef:
    name: billing-worker
  pollingInterval: 15
  cooldownPeriod: 120
  initialCooldownPeriod: 60
  minReplicaCount: 1
  maxReplicaCount: 30
  fallback:
    failureThreshold: 3
    replicas: 6
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: 300
          policies:
            - { type: Percent, value: 50, periodSeconds: 60 }
  triggers:
    - type: kafka
      authenticationRef:
        name: kafka
      metadata:
        bootstrapServers: kafka-0:9092,kafka-1:9092
        consumerGroup: billing
        topic: orders
        lagThreshold: "50"
        activationLagThreshold: "5"
        offsetResetPolicy: earliest
        excludePersistentLag: "true"
    - type: cron
      metadata: { timezone: Europe/Paris, start: 0 6 * * *, end: 0 20 * * *, desiredReplicas: "4" }
    - type: cpu
      metricType: Utilization
      metadata: { value: "60" }
---
apiVersion: v1
kind: List
items:
  - kind: ScaledObject
    metadata: { name: mail }
    spec:
      scaleTargetRef: { name: mail }
      triggers:
        - type: rabbitmq
          metadata: { host: "http://shop:hunter2@mq:15672/store", queueName: "^mail-.*$", useRegex: "true", mode: QueueLength, value: "20" }
        - type: redis-sentinel-streams
          metadata: { hosts: "s1, s2", ports: "26379, 26379", sentinelMaster: main, passwordFromEnv: REDIS_PASSWORD, databaseIndex: "2", stream: mail, consumerGroup: senders }
  - kind: ScaledObject
    metadata: { name: thumbs }
    spec:
      scaleTargetRef: { name: thumbs }
      triggers:
        - type: aws-sqs-queue
          metadata: { queueURL: "https://sqs.eu-west-1.amazonaws.com/123456789012/thumbs", awsRegion: eu-west-1, scaleOnDelayed: "true" }
        - type: postgresql
          metadata: { connection: "postgres://app:hunter2@db/app", query: "SELECT count(*) FROM jobs", targetQueryValue: "5" }
        - type: metrics-api
          metadata: { url: "http://api/stats", valueLocation: queues.thumbs.waiting, targetValue: "8" }
  - kind: ScaledObject
    metadata: { name: web }
    spec:
      scaleTargetRef: { name: web }
      triggers:
        - type: prometheus
          metadata: { serverAddress: "http://prometheus:9090", query: "sum(rate(requests[2m]))", threshold: "100", activationThreshold: "5", customHeaders: "X-Org=hunter2" }
        - type: cron
          metadata: { timezone: Mars/Olympus, start: 0 6 * * *, end: 0 20 * * *, desiredReplicas: "4" }
        - type: nats-jetstream
  - kind: ScaledJob
    metadata: { name: exports }
    spec:
      jobTargetRef:
        backoffLimit: 4
        template: { spec: { containers: [{ name: export, image: shop, env: [{ name: KEY, value: hunter2 }] }] } }
      maxReplicaCount: 5
      successfulJobsHistoryLimit: 2
      failedJobsHistoryLimit: 7
      scalingStrategy: { strategy: accurate }
      triggers:
        - type: redis
          metadata: { address: "redis:6379", listName: exports, listLength: "3" }
        - type: cron
          metadata: { timezone: UTC, start: 0 1 * * *, end: 0 2 * * *, desiredReplicas: "9" }
        - type: prometheus
          metadata: { serverAddress: "http://prometheus:9090", query: up, threshold: "1" }
