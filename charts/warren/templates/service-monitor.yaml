{{- if .Values.monitoring.serviceMonitor.enabled }}
{{- $monitor := .Values.monitoring.serviceMonitor }}
{{- $labels := merge (include "warren.labels" . | fromYaml) ($monitor.labels | default dict) | toYaml }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "warren.prefix" . }}-brokers
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  namespaceSelector:
    any: true
  selector:
    matchLabels:
      app.kubernetes.io/name: warren-broker
  endpoints:
    - port: metrics
      interval: {{ $monitor.interval }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "warren.operator" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warren.operatorLabels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "warren.operatorSelector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "warren.operator" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "warren.operatorSelector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ $monitor.interval }}
{{- end }}
