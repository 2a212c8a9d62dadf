{{- $state := include "warren.networkPolicy" . }}
{{- if has $state (list "open" "guarded") }}
{{- $scrapers := (.Values.networkPolicy | default dict).metricsFrom }}
{{- $pods := dict "app.kubernetes.io/name" "warren-broker" "app.kubernetes.io/instance" .Values.broker.name | toYaml }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "warren.networkPolicyName" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "warren.labels" . | nindent 4 }}
  annotations:
    warrenmq.io/metrics: {{ $state }}
spec:
  podSelector:
    matchLabels: {{- $pods | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    # AMQP, HTTP, MQTT and STOMP, with and without TLS and WebSocket. Linkerd and Istio bring clients to the last two.
    - ports:
        {{- range list 5672 5671 15672 15671 1883 8883 15675 15676 61613 61614 15674 15673 4143 15008 }}
        - {protocol: TCP, port: {{ . }}}
        {{- end }}
    - ports: [{protocol: TCP, port: 25672}]
      from:
        - podSelector:
            matchLabels: {{- $pods | nindent 14 }}
    - ports: [{protocol: TCP, port: 15692}]
      {{- if eq $state "guarded" }}
      from:
        - podSelector:
            matchLabels: {{- include "warren.operatorSelector" . | nindent 14 }}
        {{- if not (kindIs "slice" $scrapers) }}
        - namespaceSelector: {}
          podSelector:
            matchExpressions:
              - {key: app.kubernetes.io/name, operator: In, values: [prometheus, prometheus-agent, vmagent, alloy]}
        {{- else if $scrapers }}
        {{- toYaml $scrapers | nindent 8 }}
        {{- end }}
      {{- end }}
{{- end }}
