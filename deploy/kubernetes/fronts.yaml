apiVersion: apps/v1
kind: Deployment
metadata:
  name: front
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/component: front }
  template:
    metadata:
      labels: { app.kubernetes.io/component: front }
    spec:
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/component: front }
      containers:
        - name: drover
          args: [serve, --listen, "0.0.0.0:7433"]
          lifecycle:
            # Until the ingress has stopped sending it requests.
            preStop:
              sleep: { seconds: 10 }
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { memory: 2Gi }
      volumes:
        # Only caches.
        - name: home
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: front
spec:
  selector: { app.kubernetes.io/component: front }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: front
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/component: front }
