apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: worker
spec:
  replicas: 3
  serviceName: worker
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/component: worker }
    spec:
      # `drain_timeout`, and time to suspend the runs that are left and to upload their files.
      terminationGracePeriodSeconds: 420
      containers:
        - name: drover
          args: [worker, --listen, "0.0.0.0:7433", --advertise, "http://$(POD_IP):7433"]
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
          # Nearly all of it is for what agents run.
          resources:
            requests: { cpu: "4", memory: 16Gi }
            limits: { memory: 16Gi }
  # A disk keeps mirrors, environments and workspaces through an upgrade. All can be made again.
  volumeClaimTemplates:
    - metadata:
        name: home
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 200Gi }
  persistentVolumeClaimRetentionPolicy: { whenDeleted: Delete, whenScaled: Delete }
---
# A StatefulSet needs one. Fronts reach a worker by the address that it advertises.
apiVersion: v1
kind: Service
metadata:
  name: worker
spec:
  clusterIP: None
  selector: { app.kubernetes.io/component: worker }
  ports:
    - { name: http, port: 7433, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: worker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/component: worker }
