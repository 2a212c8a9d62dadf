{{- /* An upgrade with --reuse-values from a release that had no dashboard has no such value. */ -}}
{{- $dashboard := .Values.monitoring.dashboard | default dict }}
{{- if $dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "warren.prefix" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "warren.labels" . | fromYaml) ($dashboard.labels | default (dict "grafana_dashboard" "1")) | toYaml | nindent 4 }}
  {{- with $dashboard.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  warren.json: {{ .Files.Get "dashboard.json" | quote }}
{{- end }}
