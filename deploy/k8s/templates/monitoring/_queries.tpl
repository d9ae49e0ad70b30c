{{/* Takes (list $ path): that file, with EDGES, MATCHERS, CONNECTORS and PODS as this release's label matchers. */}}
{{- define "dunlin.queries" -}}
{{- $root := first . -}}
{{- $name := include "dunlin.name" $root -}}
{{- $namespace := printf "namespace=%q" $root.Release.Namespace -}}
{{- /* Drops that a rule, a client or an operator asked for. A healthy cluster has them all day. */ -}}
{{- $routine := "expired|disconnected|not_authorized|clean_start|session_expired|session_deleted|session_ended|set_aside_discarded" -}}
{{- $root.Files.Get (last .)
  | replace "ROUTINE_DROPS" $routine
  | replace "EDGES" (printf "%s,job=\"%s-edge\"" $namespace $name)
  | replace "MATCHERS" (printf "%s,job=\"%s-matcher\"" $namespace $name)
  | replace "CONNECTORS" (printf "%s,job=\"%s-connector\"" $namespace $name)
  | replace "PODS" (printf "%s,job=~\"%s-(edge|matcher|connector)\"" $namespace $name)
  | replace "MAX_CONNECTIONS" (get $root.Values.settings "max-connections" | int64 | toString) -}}
{{- end }}
