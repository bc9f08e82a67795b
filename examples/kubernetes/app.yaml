apiVersion: apps/v1
kind: Deployment
metadata: { name: worker }
spec:
  # No `replicas`, or each `kubectl apply` would set the count.
  selector: { matchLabels: { app: worker } }
  template:
    metadata: { labels: { app: worker } }
    spec:
      # Kubernetes kills a worker this long after its signal.
      terminationGracePeriodSeconds: 60
      containers:
        - name: worker
          image: tidegate-example
          imagePullPolicy: IfNotPresent
          args: [work]
          env: [{ name: BROKER, value: "redis://redis:6379" }]
---
apiVersion: batch/v1
kind: Job
metadata: { name: producer }
spec:
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: producer
          image: tidegate-example
          imagePullPolicy: IfNotPresent
          args: [produce]
          env: [{ name: BROKER, value: "redis://redis:6379" }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: redis }
spec:
  selector: { matchLabels: { app: redis } }
  template:
    metadata: { labels: { app: redis } }
    spec:
      containers: [{ name: redis, image: "redis:7-alpine" }]
---
apiVersion: v1
kind: Service
metadata: { name: redis }
spec:
  selector: { app: redis }
  ports: [{ port: 6379 }]
