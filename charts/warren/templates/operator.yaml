apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "warren.operator" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warren.operatorLabels" . | nindent 4 }}
spec:
  replicas: {{ .Values.operator.replicas }}
  selector:
    matchLabels: {{- include "warren.operatorSelector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "warren.operatorLabels" . | fromYaml) (.Values.operator.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.operator.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "warren.operator" . }}
      terminationGracePeriodSeconds: 120
      {{- include "warren.pod" . | nindent 6 }}
      containers:
        - name: operator
          {{- include "warren.container" . | nindent 10 }}
          args:
            - --leader-elect
            - --deployment={{ include "warren.operator" . }}
            - --metrics-bind-address=:8080
            - --health-probe-bind-address=:8081
            - {{ print "--broker-image=" (include "warren.image" .) | quote }}
            {{- with include "warren.defaultBroker" . }}
            - --default-broker={{ . }}
            {{- end }}
            {{- range .Values.operator.extraArgs }}
            - {{ quote . }}
            {{- end }}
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
