{{/*
What becomes of the NetworkPolicy. Unless the values say more, an upgrade that first brings it cuts off nobody, and
opens nothing that another policy has closed.

  off       There is none.
  others    There is none, as other policies may guard the broker, and any policy can only add to what they allow.
  open      It leaves the metrics port open, as that was before.
  guarded   It guards the peer port and the metrics port.
*/}}
{{- define "warren.networkPolicy" -}}
{{- $values := .Values.networkPolicy | default dict }}
{{- $own := dict }}
{{- $others := false }}
{{- if or (not .Values.broker.enabled) .Values.broker.external (eq (toString $values.enabled) "false") -}}
off
{{- else }}
{{- if .Release.IsUpgrade }}
{{- range (lookup "networking.k8s.io/v1" "NetworkPolicy" .Release.Namespace "").items }}
{{- if eq .metadata.name (include "warren.networkPolicyName" $) }}
{{- $own = . }}
{{- else if and (has "Ingress" .spec.policyTypes) (eq "warren-broker" (dig "podSelector" "matchLabels" "app.kubernetes.io/name" "warren-broker" .spec)) }}
{{- $others = true }}
{{- end }}
{{- end }}
{{- end }}
{{- $wasOpen := and .Release.IsUpgrade (or (not $own) (eq "open" (dig "metadata" "annotations" "warrenmq.io/metrics" "" $own))) }}
{{- $scrapersNamed := kindIs "slice" $values.metricsFrom }}
{{- if and $others (not $own) (not $values.enabled) -}}
others
{{- else if and $wasOpen (not $scrapersNamed) -}}
open
{{- else -}}
guarded
{{- end }}
{{- end }}
{{- end }}

{{- define "warren.networkPolicyName" -}}
{{ include "warren.prefix" . }}-broker
{{- end }}
