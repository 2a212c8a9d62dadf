apiVersion: apps/v1
kind: Deployment
metadata:
  name: warren-operator
  labels:
    app.kubernetes.io/name: warren-operator
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: warren-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: warren-operator
    spec:
      serviceAccountName: warren-operator
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: warren
          imagePullPolicy: IfNotPresent
          command: [/warren-operator]
          args:
            - --leader-elect
            - --deployment=warren-operator
            - --removal-guard
            - --metrics-bind-address=:8080
            - --health-probe-bind-address=:8081
            - --broker-image=$(BROKER_IMAGE)
            - --default-broker=$(NAMESPACE)/warren
          env:
            - name: BROKER_IMAGE
              value: warren
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 1Gi}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
            periodSeconds: 5
