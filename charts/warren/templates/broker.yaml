{{- if .Values.broker.enabled }}
{{- $spec := include "warren.namespaceSelectors" . | fromYaml }}
{{- range $field, $value := omit .Values.broker "enabled" "name" "allowedNamespaces" "sharedVhostNamespaces" }}
{{- if not (kindIs "invalid" $value) }}
{{- $_ := set $spec $field $value }}
{{- end }}
{{- end }}
{{- if not $spec.external }}
{{- with .Values.imagePullSecrets }}
{{- $spec = merge $spec (dict "imagePullSecrets" .) }}
{{- end }}
{{- /* Naming the image here makes an upgrade a change to the Broker, which `helm upgrade --wait` waits for. */}}
{{- $spec = merge $spec (dict "image" (include "warren.image" .) "imagePullPolicy" .Values.image.pullPolicy) }}
{{- end }}
apiVersion: warrenmq.io/v1beta1
kind: Broker
metadata:
  name: {{ .Values.broker.name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warren.labels" . | nindent 4 }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
