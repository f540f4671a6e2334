# Fronts take requests from anywhere, and Drover's own proxy judges where agents connect.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: worker
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/component: worker }
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: http
      from:
        - podSelector:
            matchLabels: { app.kubernetes.io/component: front }
        # For /metrics.
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
