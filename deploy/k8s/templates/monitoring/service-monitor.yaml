{{- if .Values.serviceMonitor.enabled }}
{{- if and .Values.networkPolicy.enabled (not .Values.networkPolicy.adminFrom) }}
{{- fail "serviceMonitor.enabled needs your Prometheus in networkPolicy.adminFrom, or it cannot scrape." }}
{{- end }}
{{- if and .Values.admin.tlsSecret (not .Values.serviceMonitor.tlsConfig) }}
{{- fail "With admin.tlsSecret, serviceMonitor.tlsConfig must say how Prometheus checks the certificate." }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "dunlin.metadata" (list . "monitoring" "") | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: dunlin
      app.kubernetes.io/instance: {{ quote .Release.Name }}
    matchExpressions:
      - { key: app.kubernetes.io/component, operator: In, values: [edge, matcher, connector] }
  endpoints:
    - port: admin
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      {{- if .Values.admin.tlsSecret }}
      scheme: https
      tlsConfig: {{ toJson .Values.serviceMonitor.tlsConfig }}
      {{- end }}
      {{- with .Values.serviceMonitor.tokenSecret }}
      authorization: { credentials: { name: {{ quote . }}, key: token } }
      {{- end }}
{{- end }}
