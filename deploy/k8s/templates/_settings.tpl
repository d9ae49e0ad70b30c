{{/* Bytes in a size as Kubernetes writes it (2Gi, 500M) or as Dunlin does (8MB, 1024). */}}
{{- define "dunlin.bytes" -}}
{{- if kindIs "string" . -}}
{{- $number := regexFind "^[0-9.]+" . -}}
{{- $unit := trimPrefix $number . | trimSuffix "B" -}}
{{- $factors := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- mulf $number (get $factors $unit) | int64 -}}
{{- else -}}
{{- int64 . -}}
{{- end -}}
{{- end }}

{{/* Takes (list size percent). */}}
{{- define "dunlin.percentOf" -}}
{{- div (mul (include "dunlin.bytes" (first .)) (last .)) 100 -}}
{{- end }}

{{/* Not empty if tls-require-client-cert is on, in any spelling that Dunlin takes. */}}
{{- define "dunlin.requiresClientCert" -}}
{{- $value := get .Values.settings "tls-require-client-cert" | toString | trim | lower -}}
{{- if has $value (list "true" "1" "yes" "on" "y" "enabled") }}true{{ end -}}
{{- end }}

{{/* Not empty if `helm test` can connect: as auth.user or anonymously, with no client certificate. */}}
{{- define "dunlin.hasTest" -}}
{{- $hasIdentity := or .Values.auth.user (eq (get .Values.settings "allow-anonymous" | toString) "true") -}}
{{- $hasListener := or .Values.tls.keepPlainPorts (not (include "dunlin.requiresClientCert" .)) -}}
{{- if and $hasIdentity $hasListener }}true{{ end -}}
{{- end }}

{{/*
An edge's listeners, as a map from name to port: `open` is all of them, and `served` is those behind
the clients' Service. An Ingress controller sends no PROXY header, so it has `http` to itself then.
*/}}
{{- define "dunlin.listeners" -}}
{{- if include "dunlin.requiresClientCert" . -}}
{{- if not .Values.tls.existingSecret -}}
{{- fail "tls-require-client-cert needs tls.existingSecret." -}}
{{- else if and .Values.ingress.enabled (not .Values.tls.keepPlainPorts) -}}
{{- fail "An Ingress would let clients in without the certificate that tls-require-client-cert demands: turn it off, or set tls.keepPlainPorts." -}}
{{- end -}}
{{- end -}}
{{- $served := dict -}}
{{- if .Values.tls.existingSecret -}}
{{- $served = dict "mqtts" 8883 "https" 8443 -}}
{{- end -}}
{{- if or (not .Values.tls.existingSecret) .Values.tls.keepPlainPorts -}}
{{- $served = merge $served (dict "mqtt" 1883 "http" 8080) -}}
{{- end -}}
{{- $open := deepCopy $served -}}
{{- if .Values.ingress.enabled -}}
{{- $_ := set $open "http" 8080 -}}
{{- if .Values.service.proxyProtocol }}{{ $_ := unset $served "http" }}{{ end -}}
{{- end -}}
{{- dict "open" $open "served" $served | toJson -}}
{{- end }}

{{/* The settings that every process needs to reach NATS. */}}
{{- define "dunlin.natsSettings" -}}
{{- with .Values.externalNats.urls -}}
nats-url: {{ toJson . }}
{{- with $.Values.externalNats.user }}
nats-user: {{ quote . }}
{{- end }}
{{- range $setting, $key := $.Values.externalNats.keys }}
{{ $setting }}: /etc/dunlin/nats/{{ $key }}
{{- end }}
{{- else -}}
{{- if get .Values.settings "nats-domain" }}{{ fail "nats-domain needs externalNats.urls." }}{{ end -}}
nats-url:
  {{- range include "dunlin.natsHosts" . | splitList " " }}
  - nats://{{ . }}:4222
  {{- end }}
nats-user: dunlin
store-replicas: {{ min 3 .Values.nats.replicas }}
{{- end }}
{{- end }}

{{- define "dunlin.brokerSettings" -}}
{{- $listeners := include "dunlin.listeners" . | fromJson -}}
listeners: {{ keys $listeners.open | sortAlpha | toJson }}
max-queued-bytes-total: {{ include "dunlin.percentOf" (list .Values.edge.resources.limits.memory 25) }}
max-matcher-memory: {{ include "dunlin.percentOf" (list .Values.matcher.resources.limits.memory 40) }}
{{- /* Even an empty one, so that edges see the last connector go, and retire it. */}}
connectors-file: /etc/dunlin/config/connectors.yaml
{{- if .Values.service.proxyProtocol }}
proxy-protocol: {{ keys $listeners.served | sortAlpha | toJson }}
{{- end }}
{{- if .Values.tls.existingSecret }}
tls-cert: /etc/dunlin/tls/tls.crt
tls-key: /etc/dunlin/tls/tls.key
{{- end }}
{{- if .Values.admin.tlsSecret }}
admin-tls-cert: /etc/dunlin/admin-tls/tls.crt
admin-tls-key: /etc/dunlin/admin-tls/tls.key
{{- end }}
{{- if .Values.admin.operatorsSecret }}
operators-file: /etc/dunlin/operators/operators.yaml
{{- end }}
{{- with .Values.auth.user }}
mqtt-user: {{ quote . }}
{{- end }}
{{- end }}

{{/* The file that all the pods share. `settings` wins over what the chart works out. */}}
{{- define "dunlin.settings" -}}
{{- $settings := merge (include "dunlin.natsSettings" . | fromYaml) (include "dunlin.brokerSettings" . | fromYaml) -}}
{{- /* The image sets DUNLIN_HOST, which would win over a key, so the host is a variable too. */ -}}
{{- range $name, $value := omit .Values.settings "host" }}{{ $_ := set $settings $name $value }}{{ end -}}
{{- toYaml $settings -}}
{{- end }}

{{/* The longest that a stop takes once clients are gone is 22 s; 8 s more is the margin. */}}
{{- define "dunlin.stopSeconds" }}30{{ end }}

{{- define "dunlin.edgeGraceSeconds" -}}
{{- $pace := divf (get .Values.settings "max-connections") (get .Values.settings "drain-rate") -}}
{{- addf (get .Values.settings "drain-delay") $pace (include "dunlin.stopSeconds" .) | ceil | int64 -}}
{{- end }}
