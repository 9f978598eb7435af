# A StatefulSet, because a run's files stay with the executor that first touched them.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: batonflow-executor
spec:
  replicas: 2
  serviceName: batonflow-executor
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: batonflow-executor }
  template:
    metadata:
      labels: { app: batonflow-executor }
    spec:
      enableServiceLinks: false # they would add BATONFLOW_ variables
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 21600 # longer than the longest task. An idle executor exits at once
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: batonflow
          image: batonflow:scripts
          args: [serve, --roles, executor, --log-format, json]
          env:
            - name: BATONFLOW_NATS
              valueFrom: { secretKeyRef: { name: batonflow, key: nats } }
            - name: BATONFLOW_METRICS_TOKEN
              valueFrom: { secretKeyRef: { name: batonflow, key: metrics-token, optional: true } }
          lifecycle:
            # Process 1 is tini, which passes the request on.
            preStop: { exec: { command: [batonflow, drain, --pid, "1"] } }
          ports: [{ name: http, containerPort: 5210 }]
          startupProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 2, failureThreshold: 150 }
          livenessProbe: { httpGet: { path: /healthz, port: http }, timeoutSeconds: 5, failureThreshold: 6 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, periodSeconds: 2, timeoutSeconds: 3, failureThreshold: 3 }
          resources:
            requests: { cpu: 500m, memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/batonflow }
            - { name: tmp, mountPath: /tmp }
      volumes: [{ name: tmp, emptyDir: {} }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: batonflow-executor
spec:
  clusterIP: None
  selector: { app: batonflow-executor }
  ports: [{ name: http, port: 5210, targetPort: http }]
