{{- if not .Values.externalNats.urls }}
{{- $nats := list . "nats" }}
{{- $name := print (include "dunlin.name" .) "-nats" }}
{{- $routes := list }}
{{- range include "dunlin.natsHosts" . | splitList " " }}
{{- $routes = append $routes (printf "nats://dunlin:$(PASSWORD)@%s:6222" .) }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "dunlin.metadata" (append $nats "-nats") | nindent 2 }}
data:
  nats.conf: |
    {{- include "dunlin.natsConfig" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "dunlin.metadata" (append $nats "-nats") | nindent 2 }}
spec:
  clusterIP: None
  # No server is ready until it has found the others.
  publishNotReadyAddresses: true
  selector:
    {{- include "dunlin.selector" $nats | nindent 4 }}
  ports:
    - { name: nats, port: 4222 }
    - { name: routes, port: 6222 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "dunlin.metadata" (append $nats "-nats") | nindent 2 }}
spec:
  serviceName: {{ $name }}
  replicas: {{ .Values.nats.replicas }}
  # They start together, since one alone has no quorum. An update still takes one at a time.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels:
      {{- include "dunlin.selector" $nats | nindent 6 }}
  template:
    metadata:
      {{- include "dunlin.podMetadata" (append $nats (include "dunlin.natsConfig" .)) | nindent 6 }}
    spec:
      {{- include "dunlin.podBasics" . | nindent 6 }}
      {{- include "dunlin.placement" $nats | nindent 6 }}
      terminationGracePeriodSeconds: 60
      containers:
        - name: nats
          {{- with .Values.nats.image }}
          image: {{ print .repository ":" .tag | quote }}
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          command: [nats-server, --config, /etc/nats/nats.conf]
          env:
            - name: SERVER_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            {{- include "dunlin.secretVariable" (list . "PASSWORD" .Values.nats) | nindent 12 }}
            # NATS parses a variable as configuration, where a bare 5k would be a number.
            - name: QUOTED_PASSWORD
              value: '"$(PASSWORD)"'
            - name: ROUTES
              value: {{ toJson $routes | squote }}
            # Go's collector does not see the container's limit.
            - name: GOMEMLIMIT
              value: {{ include "dunlin.percentOf" (list .Values.nats.resources.limits.memory 80) | quote }}
            {{- range .Values.nats.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: nats, containerPort: 4222 }
            - { name: routes, containerPort: 6222 }
            - { name: monitor, containerPort: 8222 }
          resources: {{ toJson .Values.nats.resources }}
          # Has every stream caught up? An update waits for this before it takes the next pod.
          startupProbe:
            httpGet: { path: /healthz, port: monitor }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 900
          # Is the server serving? An election in one stream does not make it unready.
          readinessProbe:
            httpGet: { path: "/healthz?js-server-only=true", port: monitor }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            periodSeconds: 10
            timeoutSeconds: 5
            {{- if gt (int .Values.nats.replicas) 1 }}
            # Is JetStream still on? In a cluster it turns itself off after a disk error.
            httpGet: { path: "/healthz?js-enabled-only=true", port: monitor }
            failureThreshold: 6
            {{- else }}
            # Can every stream write? A lone server gives up on one, and goes on carrying live
            # messages. Restarts that are ten minutes apart are not held back by the kubelet.
            httpGet: { path: "/healthz?details=true", port: monitor }
            failureThreshold: 62
            {{- end }}
          {{- include "dunlin.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - { name: config, mountPath: /etc/nats, readOnly: true }
            - { name: data, mountPath: /data }
      volumes:
        - name: config
          configMap: { name: {{ $name }} }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.nats.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ .Values.nats.storage.size }} }
---
{{ include "dunlin.disruptionBudget" $nats }}
{{- end }}
