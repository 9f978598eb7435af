apiVersion: apps/v1
kind: Deployment
metadata:
  name: batonflow-engine
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app: batonflow-engine }
  template:
    metadata:
      labels: { app: batonflow-engine }
    spec:
      enableServiceLinks: false # they would add BATONFLOW_ variables
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: batonflow-engine }
      containers:
        - name: batonflow
          image: batonflow
          args: [serve, --roles, "api,engine", --log-format, json]
          env:
            - name: BATONFLOW_DATABASE
              valueFrom: { secretKeyRef: { name: batonflow, key: database } }
            - name: BATONFLOW_NATS
              valueFrom: { secretKeyRef: { name: batonflow, key: nats } }
            - name: BATONFLOW_SECRET_KEY
              valueFrom: { secretKeyRef: { name: batonflow, key: secret-key } }
            - name: BATONFLOW_TOKEN
              valueFrom: { secretKeyRef: { name: batonflow, key: token } }
            - name: BATONFLOW_TIMEZONE
              valueFrom: { secretKeyRef: { name: batonflow, key: timezone } }
            - name: BATONFLOW_PUBLIC_URL
              valueFrom: { secretKeyRef: { name: batonflow, key: public-url } }
            - name: BATONFLOW_METRICS_TOKEN
              valueFrom: { secretKeyRef: { name: batonflow, key: metrics-token, optional: true } }
          lifecycle:
            # An engine stops within a second, and the Service needs longer to stop sending it callbacks.
            preStop: { exec: { command: [sleep, "5"] } }
          ports: [{ name: http, containerPort: 5210 }]
          startupProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 2, failureThreshold: 150 }
          livenessProbe: { httpGet: { path: /healthz, port: http }, timeoutSeconds: 5, failureThreshold: 6 }
          # Patient, because a server holds callbacks through a takeover, which is better than refusing them.
          readinessProbe: { httpGet: { path: /readyz, port: http }, periodSeconds: 2, timeoutSeconds: 3, failureThreshold: 30 }
          resources:
            requests: { cpu: 500m, memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts: [{ name: tmp, mountPath: /tmp }]
      volumes: [{ name: tmp, emptyDir: {} }]
---
apiVersion: v1
kind: Service
metadata:
  name: batonflow
spec:
  selector: { app: batonflow-engine }
  ports: [{ name: http, port: 5210, targetPort: http }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: batonflow-engine
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: batonflow-engine }
