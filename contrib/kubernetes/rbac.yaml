# The least that Tidegate needs, in the namespace of its workloads. For another namespace, apply the Role and the
# RoleBinding there too, and give the subject its `namespace`.
apiVersion: v1
kind: ServiceAccount
metadata: { name: tidegate }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: tidegate }
rules:
  # Drop the kind that you do not scale. These two rules also take `resourceNames`.
  - { apiGroups: [apps], resources: [deployments, statefulsets], verbs: [list, watch] }
  - { apiGroups: [apps], resources: [deployments/scale, statefulsets/scale], verbs: [patch] }
  # `patch` sets pod-deletion-cost, and only a Deployment needs it.
  - { apiGroups: [""], resources: [pods], verbs: [list, watch, patch] }
  # To refuse a workload that another autoscaler drives.
  - { apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch] }
  - { apiGroups: [keda.sh], resources: [scaledobjects], verbs: [list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: tidegate }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: tidegate }
subjects:
  - { kind: ServiceAccount, name: tidegate }
