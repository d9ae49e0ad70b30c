{{- if .Values.serviceMonitor.enabled }}
{{- if and .Values.networkPolicy.enabled (not .Values.networkPolicy.adminFrom) }}
{{- fail "serviceMonitor.enabled needs your Prometheus in networkPolicy.adminFrom, or it cannot scrape." }}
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
    - { port: admin, path: /metrics, interval: {{ .Values.serviceMonitor.interval }} }
{{- end }}
