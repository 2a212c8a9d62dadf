{{- /* `helm upgrade --reuse-values` takes no default from this chart, so a newer value needs its default here too. */ -}}
{{- if and .Values.broker.enabled (not .Values.broker.external) (dig "serviceProxy" true (.Values.rbac | default dict)) }}
{{- $name := print (include "warren.prefix" .) "-service-proxy" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warren.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [services/proxy]
    resourceNames: ["http:{{ .Values.broker.name }}:15672", "https:{{ .Values.broker.name }}:15671"]
    verbs: [get, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warren.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
{{- end }}
