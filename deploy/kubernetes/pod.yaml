# What the pods of fronts and workers have in common. Both start sandboxes.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Kubernetes unmasks /proc only for a pod with a user namespace of its own.
      hostUsers: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Or every start would change the modes of all agents' files.
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: drover
          image: drover
          ports:
            - { name: http, containerPort: 7433 }
          envFrom:
            - secretRef: { name: drover }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            readOnlyRootFilesystem: true
            # The sandbox makes namespaces, mounts in them, and has a /proc of its own.
            seccompProfile: { type: Unconfined }
            appArmorProfile: { type: Unconfined }
            procMount: Unmasked
          volumeMounts:
            - { name: home, mountPath: /var/lib/drover }
            - name: config
              mountPath: /var/lib/drover/config.toml
              subPath: config.toml
              readOnly: true
            - { name: tmp, mountPath: /tmp }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
      volumes:
        - name: config
          configMap: { name: drover }
        - name: tmp
          emptyDir: {}
