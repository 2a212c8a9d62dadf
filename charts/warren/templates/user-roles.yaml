{{- if .Values.rbac.userRoles }}
{{- range $file := list "files/view-role.yaml" "files/edit-role.yaml" }}
{{- $role := $.Files.Get $file | fromYaml }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "warren.prefix" $ }}{{ trimPrefix "warren" $role.metadata.name }}
  labels:
    {{- toYaml $role.metadata.labels | nindent 4 }}
    {{- include "warren.labels" $ | nindent 4 }}
rules: {{- toYaml $role.rules | nindent 2 }}
{{- end }}
{{- end }}
