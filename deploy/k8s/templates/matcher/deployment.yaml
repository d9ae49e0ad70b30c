{{- $matcher := list . "matcher" }}
{{- $secrets := dict
  "admin-tls" (list .Values.admin.tlsSecret)
  "nats" (list .Values.externalNats.existingSecret) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "dunlin.metadata" (append $matcher "-matcher") | nindent 2 }}
spec:
  replicas: {{ .Values.matcher.replicas }}
  {{- include "dunlin.rollout" . | nindent 2 }}
  selector:
    matchLabels:
      {{- include "dunlin.selector" $matcher | nindent 6 }}
  template:
    metadata:
      {{- include "dunlin.podMetadata" (append $matcher (include "dunlin.settings" .)) | nindent 6 }}
    spec:
      {{- include "dunlin.podBasics" . | nindent 6 }}
      {{- include "dunlin.placement" $matcher | nindent 6 }}
      terminationGracePeriodSeconds: {{ include "dunlin.stopSeconds" . }}
      containers:
        - name: matcher
          {{- include "dunlin.image" . | nindent 10 }}
          command: [dunlin, matcher]
          env:
            {{- include "dunlin.variables" (append $matcher 75) | nindent 12 }}
            {{- range .Values.matcher.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: admin, containerPort: 9080 }
          resources: {{ toJson .Values.matcher.resources }}
          {{- include "dunlin.probes" . | nindent 10 }}
          {{- include "dunlin.containerSecurity" . | nindent 10 }}
          {{- include "dunlin.volumeMounts" (list . $secrets) | nindent 10 }}
      {{- include "dunlin.volumes" (list . $secrets) | nindent 6 }}
---
{{ include "dunlin.disruptionBudget" $matcher }}
---
{{ include "dunlin.adminService" $matcher }}
