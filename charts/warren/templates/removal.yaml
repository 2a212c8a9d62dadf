{{- /*
When its Deployment is deleted, the operator removes its finalizers as it stops. Helm has deleted its other rights by
then, so these stay, with its ServiceAccount. The name has the namespace, so that they block no install elsewhere.
*/ -}}
{{- $operator := include "warren.operator" . -}}
{{- $name := print $operator "-removal-" .Release.Namespace -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "warren.operatorLabels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
rules:
  - apiGroups: [warrenmq.io]
    resources: {{ (first (.Files.Get "files/edit-role.yaml" | fromYaml).rules).resources | toJson }}
    verbs: [list, patch]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [{{ $operator }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "warren.operatorLabels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $operator }}, namespace: {{ .Release.Namespace | quote }}}
