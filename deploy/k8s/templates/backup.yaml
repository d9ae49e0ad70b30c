{{- if .Values.backup.schedule }}
{{- $backup := list . "backup" }}
{{- $secrets := dict "nats" (list .Values.externalNats.existingSecret) }}
{{- $claim := .Values.backup.existingClaim | default (print (include "dunlin.name" .) "-backup") }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "dunlin.metadata" (append $backup "-backup") | nindent 2 }}
spec:
  schedule: {{ quote .Values.backup.schedule }}
  timeZone: {{ quote .Values.backup.timeZone }}
  # A backup that ends removes the unfinished ones before it.
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      # A backup waits for NATS without limit, and the next cannot start until it has ended.
      activeDeadlineSeconds: {{ int64 .Values.backup.deadlineSeconds }}
      template:
        metadata:
          {{- include "dunlin.podMetadata" (append $backup (include "dunlin.settings" .)) | nindent 10 }}
        spec:
          {{- include "dunlin.podBasics" . | nindent 10 }}
          restartPolicy: Never
          {{- range $field, $value := pick .Values.backup "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
          {{- if $value }}
          {{ $field }}: {{ toJson $value }}
          {{- end }}
          {{- end }}
          containers:
            - name: backup
              {{- include "dunlin.image" . | nindent 14 }}
              command: [dunlin, backup, /backups, "--keep={{ int64 .Values.backup.keep }}"]
              env:
                {{- include "dunlin.variables" (append $backup 75) | nindent 16 }}
                {{- range .Values.backup.extraEnv }}
                - {{ toJson . }}
                {{- end }}
              resources: {{ toJson .Values.backup.resources }}
              {{- include "dunlin.containerSecurity" . | nindent 14 }}
              {{- include "dunlin.volumeMounts" (list . $secrets) | nindent 14 }}
                - { name: backups, mountPath: /backups }
          {{- include "dunlin.volumes" (list . $secrets) | nindent 10 }}
            - name: backups
              persistentVolumeClaim: { claimName: {{ quote $claim }} }
{{- if not .Values.backup.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "dunlin.metadata" (append $backup "-backup") | nindent 2 }}
  # The backups outlast the release, and its schedule.
  annotations: { helm.sh/resource-policy: keep }
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.backup.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: { storage: {{ quote .Values.backup.storage.size }} }
{{- end }}
{{- end }}
