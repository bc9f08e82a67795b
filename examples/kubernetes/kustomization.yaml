apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../contrib/kubernetes, app.yaml]
configMapGenerator:
  # With a fixed name, a change is reloaded and restarts nothing.
  - { name: tidegate, files: [tidegate.yaml], options: { disableNameSuffixHash: true } }
