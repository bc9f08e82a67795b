# Its config is the key `tidegate.yaml` of a ConfigMap named `tidegate`, and is reloaded when that changes.
apiVersion: apps/v1
kind: Deployment
metadata: { name: tidegate }
spec:
  replicas: 1
  # Two at once would fight over the count.
  strategy: { type: Recreate }
  selector: { matchLabels: { app.kubernetes.io/name: tidegate } }
  template:
    metadata: { labels: { app.kubernetes.io/name: tidegate } }
    spec:
      serviceAccountName: tidegate
      # A Service named `tidegate` would otherwise set TIDEGATE_… variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: tidegate
          image: tidegate
          imagePullPolicy: IfNotPresent
          livenessProbe: { exec: { command: [tidegate, health] }, periodSeconds: 30, timeoutSeconds: 5 }
          resources: { requests: { cpu: 10m, memory: 64Mi } }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/tidegate, readOnly: true }
            - { name: state, mountPath: /var/lib/tidegate }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: tidegate } }
        - { name: state, persistentVolumeClaim: { claimName: tidegate-state } }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: tidegate-state }
spec:
  accessModes: [ReadWriteOnce]
  resources: { requests: { storage: 1Gi } }
