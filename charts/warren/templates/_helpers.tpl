{{/* What the names of this release's objects start with, short enough for the longest suffix. */}}
{{- define "warren.prefix" -}}
{{- ternary .Release.Name (print .Release.Name "-warren") (contains "warren" .Release.Name) | trunc 45 | trimSuffix "-" -}}
{{- end }}

{{- define "warren.operator" -}}
{{ include "warren.prefix" . }}-operator
{{- end }}

{{- define "warren.image" -}}
{{- if kindIs "float64" .Values.image.tag }}{{ fail "image.tag was read as a number, which may change its digits: put it in quotes" }}{{ end -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | toString | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{- define "warren.labels" -}}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/part-of: warren
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "warren.operatorSelector" -}}
app.kubernetes.io/name: warren-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "warren.operatorLabels" -}}
app.kubernetes.io/name: warren-operator
{{ include "warren.labels" . }}
{{- end }}

{{/* The pod settings that the operator and the CRD upgrade share. */}}
{{- define "warren.pod" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $field, $value := pick .Values.operator "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with $value }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* The container settings that the operator and the CRD upgrade share. */}}
{{- define "warren.container" -}}
image: {{ include "warren.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [/warren-operator]
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- with .Values.operator.resources }}
resources: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* NAMESPACE/NAME of the Broker for resources with no brokerRef, or nothing. */}}
{{- define "warren.defaultBroker" -}}
{{- .Values.defaultBroker | default (ternary (print .Release.Namespace "/" .Values.broker.name) "" .Values.broker.enabled) -}}
{{- end }}
