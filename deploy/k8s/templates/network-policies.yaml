{{/* Takes (list $ component). Whatever no rule after it allows is refused. */}}
{{- define "dunlin.policy" -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "dunlin.metadata" (append . (print "-" (last .))) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "dunlin.selector" . | nindent 6 }}
  policyTypes: [Ingress]
{{- end }}

{{- define "dunlin.peer" -}}
{{ dict "podSelector" (dict "matchLabels" (include "dunlin.selector" . | fromYaml)) | toJson }}
{{- end }}

{{- $inner := ternary (list "matcher") (list "matcher" "connector") (empty .Values.connectors) }}
{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- if and $.Values.service.proxyProtocol (not .clientsFrom) }}
{{- fail "With service.proxyProtocol, any pod could claim any address: name your load balancer in networkPolicy.clientsFrom." }}
{{- end }}
{{ include "dunlin.policy" (list $ "edge") }}
  ingress:
    - ports:
        {{- range (include "dunlin.listeners" $ | fromJson).open }}
        - port: {{ . }}
        {{- end }}
      {{- with .clientsFrom }}
      from: {{ include "dunlin.peer" (list $ "test") | fromJson | append . | toJson }}
      {{- end }}
    {{- with .adminFrom }}
    - ports: [{ port: 9080 }]
      from: {{ toJson . }}
    {{- end }}
{{- range $component := $inner }}
---
{{ include "dunlin.policy" (list $ $component) }}
  {{- with $.Values.networkPolicy.adminFrom }}
  ingress:
    - ports: [{ port: 9080 }]
      from: {{ toJson . }}
  {{- end }}
{{- end }}
{{- if not $.Values.externalNats.urls }}
---
{{ include "dunlin.policy" (list $ "nats") }}
  ingress:
    - ports: [{ port: 4222 }]
      from:
        - {{ include "dunlin.peer" (list $ "edge") }}
        {{- range $inner }}
        - {{ include "dunlin.peer" (list $ .) }}
        {{- end }}
        {{- if $.Values.backup.schedule }}
        - {{ include "dunlin.peer" (list $ "backup") }}
        {{- end }}
        {{- range .natsFrom }}
        - {{ toJson . }}
        {{- end }}
    - ports: [{ port: 6222 }]
      from:
        - {{ include "dunlin.peer" (list $ "nats") }}
{{- end }}
{{- end }}
{{- end }}
