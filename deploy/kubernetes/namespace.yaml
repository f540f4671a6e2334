apiVersion: v1
kind: Namespace
metadata:
  name: drover
  labels:
    # The stricter levels refuse the unconfined profiles of pod.yaml. No container is privileged.
    pod-security.kubernetes.io/enforce: privileged
