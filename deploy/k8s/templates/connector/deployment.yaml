{{- if .Values.connectors }}
{{- $connector := list . "connector" }}
{{- $secrets := dict
  "admin-tls" (list .Values.admin.tlsSecret)
  "connectors" (list .Values.connector.filesSecret)
  "nats" (list .Values.externalNats.existingSecret) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "dunlin.metadata" (append $connector "-connector") | nindent 2 }}
spec:
  replicas: {{ .Values.connector.replicas }}
  {{- include "dunlin.rollout" . | nindent 2 }}
  selector:
    matchLabels:
      {{- include "dunlin.selector" $connector | nindent 6 }}
  template:
    metadata:
      {{- include "dunlin.podMetadata" (append $connector (include "dunlin.settings" .)) | nindent 6 }}
    spec:
      {{- include "dunlin.podBasics" . | nindent 6 }}
      {{- include "dunlin.placement" $connector | nindent 6 }}
      terminationGracePeriodSeconds: {{ include "dunlin.stopSeconds" . }}
      containers:
        - name: connector
          {{- include "dunlin.image" . | nindent 10 }}
          command: [dunlin, connector]
          env:
            {{- include "dunlin.variables" (append $connector 75) | nindent 12 }}
            {{- range .Values.connector.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: admin, containerPort: 9080 }
          resources: {{ toJson .Values.connector.resources }}
          {{- include "dunlin.probes" . | nindent 10 }}
          {{- include "dunlin.containerSecurity" . | nindent 10 }}
          {{- include "dunlin.volumeMounts" (list . $secrets) | nindent 10 }}
      {{- include "dunlin.volumes" (list . $secrets) | nindent 6 }}
---
{{ include "dunlin.disruptionBudget" $connector }}
---
{{ include "dunlin.adminService" $connector }}
{{- end }}
