{{- $served := (include "dunlin.listeners" . | fromJson).served }}
{{- if include "dunlin.hasTest" . -}}
apiVersion: v1
kind: Pod
metadata:
  {{- include "dunlin.metadata" (list . "test" "-test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "dunlin.podBasics" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: test
      {{- include "dunlin.image" . | nindent 6 }}
      # Where the image has MQTT.js.
      workingDir: /app
      command:
        - node
        - --input-type=module
        - --eval
        - |
          {{- .Files.Get "files/round-trip.js" | nindent 10 }}
      env:
        - { name: HOST, value: {{ include "dunlin.name" . }}.{{ .Release.Namespace }}.svc }
        - { name: PORT, value: {{ $served.mqtt | default $served.mqtts | quote }} }
        - { name: TOPIC, value: {{ quote .Values.test.topic }} }
        - { name: SENDS_PROXY_HEADER, value: {{ quote .Values.service.proxyProtocol }} }
        {{- with .Values.auth.user }}
        - { name: MQTT_USER, value: {{ quote . }} }
        {{- include "dunlin.secretVariable" (list $ "MQTT_PASSWORD" $.Values.auth) | nindent 8 }}
        {{- end }}
        {{- if not $served.mqtt }}
        {{- include "dunlin.secretVariable" (list . "CERTIFICATE" (dict "existingSecret" .Values.tls.existingSecret "key" "tls.crt")) | nindent 8 }}
        {{- end }}
      resources:
        requests: { cpu: 50m, memory: 128Mi }
        limits: { memory: 256Mi }
      {{- include "dunlin.containerSecurity" . | nindent 6 }}
{{- end }}
