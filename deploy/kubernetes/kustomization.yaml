# Fronts and workers. You bring PostgreSQL, Temporal, a bucket, an ingress and the secret `drover`:
# see docs/containers.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: drover

images:
  - name: drover
    newName: registry.example.com/drover
    newTag: 0.1.0

resources:
  - namespace.yaml
  - fronts.yaml
  - workers.yaml
  - network.yaml

patches:
  - path: pod.yaml
    target:
      kind: Deployment|StatefulSet

# Its name follows its content, so a change rolls every pod.
configMapGenerator:
  - name: drover
    files: [config.toml]

labels:
  - pairs:
      app.kubernetes.io/name: drover
    includeSelectors: true
