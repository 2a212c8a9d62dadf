{{- if .Values.monitoring.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "warren.prefix" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "warren.labels" . | fromYaml) (.Values.monitoring.prometheusRule.labels | default dict) | toYaml | nindent 4 }}
spec: {{- .Files.Get "alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
