{{- /*
Helm installs crds/ but never upgrades it, and CRDs under templates/ cannot be installed together with a Broker.
So before each upgrade the new image applies the CRDs that it embeds, with rights that last only that long.
*/ -}}
{{- define "warren.crdUpgradeMetadata" -}}
name: {{ include "warren.prefix" . }}-upgrade-crds
labels: {{- include "warren.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: pre-upgrade
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- if .Values.crds.upgrade }}
{{- $name := (include "warren.crdUpgradeMetadata" . | fromYaml).name }}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "warren.crdUpgradeMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "warren.crdUpgradeMetadata" . | nindent 2 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, create, patch]
    resourceNames:
      {{- range $_, $crd := .Files.Glob "crds/*.yaml" }}
      - {{ (toString $crd | fromYaml).metadata.name }}
      {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "warren.crdUpgradeMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "warren.crdUpgradeMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 3
  activeDeadlineSeconds: 300
  template:
    metadata:
      labels: {{- merge (dict "app.kubernetes.io/name" "warren-upgrade-crds") (include "warren.labels" . | fromYaml) (.Values.operator.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.operator.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      {{- include "warren.pod" . | nindent 6 }}
      containers:
        - name: install-crds
          {{- include "warren.container" . | nindent 10 }}
          args: [install-crds]
{{- end }}
