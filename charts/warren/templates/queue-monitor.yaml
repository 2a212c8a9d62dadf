{{- /*
The series for each queue need a login. Each Broker has a ServiceMonitor of its own, in its own namespace: one that
looked in every namespace would send the password to any tenant who gave a Service a broker's labels.
*/ -}}
{{- $monitor := .Values.monitoring.serviceMonitor }}
{{- if and $monitor.enabled $monitor.perQueue }}
{{- $brokers := $monitor.otherBrokers | default list }}
{{- if and .Values.broker.enabled (not .Values.broker.external) }}
{{- $brokers = prepend $brokers (print .Release.Namespace "/" .Values.broker.name) }}
{{- end }}
{{- if not $brokers }}
{{- fail "monitoring.serviceMonitor.perQueue is on, and this release runs no broker. Name those to scrape as NAMESPACE/NAME in monitoring.serviceMonitor.otherBrokers" }}
{{- end }}
{{- range uniq $brokers }}
{{- $user := print (base .) "-prometheus" }}
---
apiVersion: warrenmq.io/v1beta1
kind: User
metadata:
  name: {{ $user }}
  namespace: {{ dir . | quote }}
  labels: {{- include "warren.labels" $ | nindent 4 }}
  annotations:
    # An uninstall removes the operator first, and would then wait for ever on this User's finalizer.
    helm.sh/resource-policy: keep
spec:
  brokerRef: {name: {{ base . | quote }}}
  tags: [monitoring]
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ base . }}-queues
  namespace: {{ dir . | quote }}
  labels: {{- merge (include "warren.labels" $ | fromYaml) ($monitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: warren-broker
      app.kubernetes.io/instance: {{ base . | quote }}
  endpoints:
    - port: metrics
      interval: {{ $monitor.interval }}
      path: /metrics/detailed
      params:
        family: [queue_coarse_metrics, queue_consumer_count]
      basicAuth:
        username: {name: {{ $user }}-user-credentials, key: username}
        password: {name: {{ $user }}-user-credentials, key: password}
      relabelings:
        - {action: replace, targetLabel: job, replacement: warren-queues}
{{- end }}
{{- end }}
