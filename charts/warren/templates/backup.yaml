{{- /* The pod of a Job that has the backups' volume. It takes the chart, the command's arguments, and any variables. */ -}}
{{- define "warren.backupPod" -}}
{{- $chart := .chart }}
{{- $pod := include "warren.pod" $chart | fromYaml }}
{{- /* OpenShift admits only the group that it gives the pod itself. */}}
{{- if not ($chart.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
{{- $_ := merge $pod.securityContext (dict "fsGroup" 65532 "fsGroupChangePolicy" "OnRootMismatch") }}
{{- end }}
{{- $container := omit (include "warren.container" $chart | fromYaml) "command" "resources" }}
metadata:
  labels: {{- merge (dict "app.kubernetes.io/name" "warren-backup") (omit (include "warren.labels" $chart | fromYaml) "app.kubernetes.io/version") ($chart.Values.operator.podLabels | default dict) | toYaml | nindent 4 }}
  {{- with $chart.Values.operator.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- toYaml $pod | nindent 2 }}
  containers:
    - name: warren
      {{- toYaml $container | nindent 6 }}
      command: [/warren]
      args: {{ toJson .args }}
      {{- with .env }}
      env: {{ toJson . }}
      {{- end }}
      {{- with $chart.Values.backup.resources }}
      resources: {{- toYaml . | nindent 8 }}
      {{- end }}
      volumeMounts:
        - {name: backups, mountPath: /backups}
        - {name: broker, mountPath: /broker, readOnly: true}
  volumes:
    - name: backups
      persistentVolumeClaim: {claimName: {{ $chart.Values.backup.storage.existingClaim | default (print (include "warren.prefix" $chart) "-backups") | quote }}}
    - name: broker
      secret: {secretName: {{ $chart.Values.broker.name }}-broker-credentials}
{{- end }}

{{- if (.Values.backup).enabled }}
{{- if or (not .Values.broker.enabled) .Values.broker.external }}
{{- fail "backup.enabled is on, and this release runs no broker of its own. For another Warren, schedule warren backup yourself" }}
{{- end }}
{{- $name := include "warren.prefix" . | trunc 44 | trimSuffix "-" }}
{{- $backup := .Values.backup }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}-backup
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warren.labels" . | nindent 4 }}
spec:
  schedule: {{ $backup.schedule | quote }}
  timeZone: {{ $backup.timeZone | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # Enough to outlast a rolling restart.
      backoffLimit: 5
      template: {{- include "warren.backupPod" (dict "chart" . "args" (list "backup" "/backups" (printf "--keep=%d" (int $backup.keep)) "--secret-dir=/broker")) | trim | nindent 8 }}
---
# This one is only a pattern, for kubectl create job --from. Its day never comes.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}-restore
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warren.labels" . | nindent 4 }}
spec:
  schedule: "0 0 31 2 *"
  suspend: true
  jobTemplate:
    spec:
      backoffLimit: 0
      {{- $env := list (dict "name" "FILE" "value" "") (dict "name" "OPTION" "value" "--output=text") }}
      template: {{- include "warren.backupPod" (dict "chart" . "args" (list "restore" "/backups/$(FILE)" "$(OPTION)" "--secret-dir=/broker") "env" $env) | trim | nindent 8 }}
{{- if not $backup.storage.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "warren.prefix" . }}-backups
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict "app.kubernetes.io/name" "warren-backup") (include "warren.labels" . | fromYaml) | toYaml | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  accessModes: [ReadWriteOnce]
  {{- with $backup.storage.storageClassName }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: {storage: {{ $backup.storage.size | quote }}}
---
{{- $pod := include "warren.backupPod" (dict "chart" . "args" (list "--version")) | trim }}
# Most claims are bound only once a pod uses them, and helm --wait waits for that. A Job cannot be changed, so its name changes.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-bind-{{ sha256sum $pod | trunc 8 }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warren.labels" . | nindent 4 }}
spec:
  template: {{- $pod | nindent 4 }}
{{- end }}
{{- end }}
