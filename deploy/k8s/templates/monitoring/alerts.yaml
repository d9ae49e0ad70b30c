{{- if .Values.alerts.enabled -}}
{{- $rules := include "dunlin.queries" (list . "files/alerts.yaml") | fromYamlArray -}}
{{- range $rules -}}
{{- $_ := set .annotations "runbook_url" (print $.Values.alerts.runbookUrl "#" (lower .alert)) -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "dunlin.metadata" (list . "monitoring" "") | nindent 2 }}
    {{- with .Values.alerts.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: dunlin
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}
