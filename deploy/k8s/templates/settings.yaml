{{- if and .Values.externalNats.keys (not .Values.externalNats.existingSecret) }}
{{- fail "externalNats.keys needs externalNats.existingSecret." }}
{{- end }}
{{- if and .Values.externalNats.existingSecret (not (and .Values.externalNats.urls .Values.externalNats.keys)) }}
{{- fail "externalNats.existingSecret needs externalNats.urls and externalNats.keys." }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "dunlin.metadata" (list . "settings" "") | nindent 2 }}
data:
  dunlin.yaml: |
    {{- include "dunlin.settings" . | nindent 4 }}
  connectors.yaml: |
    {{- toYaml (.Values.connectors | default dict) | nindent 4 }}
