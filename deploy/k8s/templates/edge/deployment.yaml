{{- $edge := list . "edge" }}
{{- $generated := include "dunlin.name" . }}
{{- $secrets := dict
  "admin-token" (list (.Values.admin.existingSecret | default $generated) .Values.admin.key)
  "admin-tls" (list .Values.admin.tlsSecret)
  "operators" (list .Values.admin.operatorsSecret)
  "mqtt-password" (list (and .Values.auth.user (.Values.auth.existingSecret | default $generated)) .Values.auth.key)
  "access" (list .Values.auth.filesSecret)
  "nats" (list .Values.externalNats.existingSecret)
  "tls" (list .Values.tls.existingSecret) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "dunlin.metadata" (append $edge "-edge") | nindent 2 }}
spec:
  {{- if not .Values.edge.autoscaling.enabled }}
  replicas: {{ .Values.edge.replicas }}
  {{- end }}
  {{- include "dunlin.rollout" . | nindent 2 }}
  selector:
    matchLabels:
      {{- include "dunlin.selector" $edge | nindent 6 }}
  template:
    metadata:
      {{- include "dunlin.podMetadata" (append $edge (include "dunlin.settings" .)) | nindent 6 }}
    spec:
      {{- include "dunlin.podBasics" . | nindent 6 }}
      {{- include "dunlin.placement" $edge | nindent 6 }}
      # drain-delay + max-connections / drain-rate, and time to hand over.
      terminationGracePeriodSeconds: {{ include "dunlin.edgeGraceSeconds" . }}
      containers:
        - name: edge
          {{- include "dunlin.image" . | nindent 10 }}
          command: [dunlin, edge]
          env:
            {{- include "dunlin.variables" (append $edge 50) | nindent 12 }}
            # As files, which may end in the newline that `kubectl create secret --from-file` keeps.
            - name: DUNLIN_ADMIN_TOKEN_FILE
              value: /etc/dunlin/admin-token/value
            {{- if .Values.auth.user }}
            - name: DUNLIN_MQTT_PASSWORD_FILE
              value: /etc/dunlin/mqtt-password/value
            {{- end }}
            {{- range .Values.edge.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: admin, containerPort: 9080 }
            {{- range $name, $port := (include "dunlin.listeners" . | fromJson).open }}
            - { name: {{ $name }}, containerPort: {{ $port }} }
            {{- end }}
          resources: {{ toJson .Values.edge.resources }}
          {{- include "dunlin.probes" . | nindent 10 }}
          {{- include "dunlin.containerSecurity" . | nindent 10 }}
          {{- include "dunlin.volumeMounts" (list . $secrets) | nindent 10 }}
      {{- include "dunlin.volumes" (list . $secrets) | nindent 6 }}
---
{{ include "dunlin.disruptionBudget" $edge }}
---
{{ include "dunlin.adminService" $edge }}
