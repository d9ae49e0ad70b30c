{{/* What edges, matchers and connector pods have in common. */}}

{{- define "dunlin.rollout" -}}
# A new pod serves for a while before an old one is told to stop.
minReadySeconds: 5
strategy:
  type: RollingUpdate
  rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
{{- end }}

{{- define "dunlin.probes" -}}
{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.admin.tlsSecret) -}}
# Has Node loaded, and bound its port? NATS may still be starting.
startupProbe:
  tcpSocket: { port: admin }
  periodSeconds: 1
  failureThreshold: 120
# Can it do its job now? Not without NATS, nor once it is stopping.
readinessProbe:
  httpGet: { path: /readyz, port: admin, scheme: {{ $scheme }} }
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 3
# Has the event loop been stuck for a minute? A restart would cure nothing else.
livenessProbe:
  httpGet: { path: /healthz, port: admin, scheme: {{ $scheme }} }
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}

{{/* Takes (list $ component heapPercent). */}}
{{- define "dunlin.variables" -}}
{{- $root := first . -}}
{{- $memory := (get $root.Values (index . 1)).resources.limits.memory -}}
- name: DUNLIN_CONFIG
  value: /etc/dunlin/config/dunlin.yaml
- name: DUNLIN_HOST
  value: {{ $root.Values.settings.host | quote }}
- name: NODE_OPTIONS
  value: --max-old-space-size={{ div (include "dunlin.percentOf" (list $memory (last .))) 1048576 }}
{{- if not $root.Values.externalNats.urls }}
{{ include "dunlin.secretVariable" (list $root "DUNLIN_NATS_PASSWORD" $root.Values.nats) }}
{{- end }}
{{- with $root.Values.otlp.endpoint }}
- name: POD_NAME
  valueFrom: { fieldRef: { fieldPath: metadata.name } }
- name: OTEL_RESOURCE_ATTRIBUTES
  value: k8s.namespace.name={{ $root.Release.Namespace }},k8s.pod.name=$(POD_NAME)
- name: OTEL_EXPORTER_OTLP_ENDPOINT
  value: {{ quote . }}
- name: OTEL_TRACES_SAMPLER_ARG
  value: {{ quote $root.Values.otlp.sampleRatio }}
{{- end }}
{{- end }}

{{/*
These take (list $ secrets), a map from a folder to (list name) or, for one key alone, (list name key).
An empty name is skipped. There is no subPath: the kubelet never updates one, and Dunlin reloads files.
*/}}
{{- define "dunlin.volumeMounts" -}}
volumeMounts:
  - { name: config, mountPath: /etc/dunlin/config, readOnly: true }
  {{- range $folder, $secret := last . }}
  {{- if first $secret }}
  - { name: {{ $folder }}, mountPath: /etc/dunlin/{{ $folder }}, readOnly: true }
  {{- end }}
  {{- end }}
{{- end }}

{{- define "dunlin.volumes" -}}
volumes:
  - name: config
    configMap: { name: {{ include "dunlin.name" (first .) }} }
  {{- range $folder, $secret := last . }}
  {{- if first $secret }}
  - name: {{ $folder }}
    secret:
      secretName: {{ first $secret | quote }}
      defaultMode: 288 # r--r-----
      {{- range rest $secret }}
      items: [{ key: {{ quote . }}, path: value }]
      {{- end }}
  {{- end }}
  {{- end }}
{{- end }}

{{/* Takes (list $ component). Its name is the `job` label in Prometheus. */}}
{{- define "dunlin.adminService" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "dunlin.metadata" (append . (print "-" (last .))) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "dunlin.selector" . | nindent 4 }}
  ports:
    - { name: admin, port: 9080, targetPort: admin }
{{- end }}
