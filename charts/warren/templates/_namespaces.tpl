{{/*
The Broker's two selectors of namespaces, as YAML.

When Helm merges an upgrade's values with the stored ones, it drops a null, and what the null took away falls back to
{}, which selects all. No template can tell that from a {} that was meant. So {} never replaces a narrower selector on
the Broker, and the words all and none, which no merge changes, say what is meant.
*/}}
{{- define "warren.namespaceSelectors" -}}
{{- $name := "kubernetes.io/metadata.name" }}
{{- $live := dict }}
{{- if .Release.IsUpgrade }}
{{- $live = lookup "warrenmq.io/v1beta1" "Broker" .Release.Namespace .Values.broker.name }}
{{- end }}
{{- $selectors := dict }}
{{- range $field := list "allowedNamespaces" "sharedVhostNamespaces" }}
{{- $value := index $.Values.broker $field }}
{{- $advice := printf "Set broker.%s to all, to none, or to a selector with a label or an expression" $field }}
{{- if kindIs "map" $value }}
{{- if and $value (not $value.matchLabels) (not $value.matchExpressions) }}
{{- fail (printf "broker.%s is %s, which selects every namespace. %s" $field (toJson $value) $advice) }}
{{- end }}
{{- if and $live (not $value) }}
{{- $before := index $live.spec $field }}
{{- $wasNone := and (eq $field "allowedNamespaces") (not (hasKey $live.spec $field)) }}
{{- if or $wasNone (and $before (or $before.matchLabels $before.matchExpressions)) }}
{{- fail (printf "this upgrade would change broker.%s from %s to {}, which selects every namespace. Helm gives {} for a value that is left out, and in some upgrades for null. %s" $field (ternary "none" (toJson $before) $wasNone) $advice) }}
{{- end }}
{{- end }}
{{- $_ := set $selectors $field $value }}
{{- else if eq (toString $value) "all" }}
{{- $_ := set $selectors $field (dict "matchExpressions" (list (dict "key" $name "operator" "Exists"))) }}
{{- else if and $value (eq $field "sharedVhostNamespaces") }}
{{- /* This is none. Leaving the field out would keep the namespaces of the Broker's migration. */}}
{{- $_ := set $selectors $field (dict "matchLabels" (dict $name $.Release.Namespace)) }}
{{- end }}
{{- end }}
{{- toYaml $selectors }}
{{- end }}
