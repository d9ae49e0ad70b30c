{{/* What every pod of ours has. It meets the "restricted" Pod Security Standard. */}}
{{- define "dunlin.podBasics" -}}
automountServiceAccountToken: false
# Service links would set DUNLIN_PORT and the like, which Dunlin reads as settings.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "dunlin.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/* Takes (list $ component config). The checksum replaces the pods when their config changes. */}}
{{- define "dunlin.podMetadata" -}}
{{- $tier := get (first .).Values (index . 1) -}}
labels: {{ merge (include "dunlin.selector" (initial .) | fromYaml) $tier.podLabels | toJson }}
annotations: {{ merge (dict "checksum/config" (sha256sum (last .))) $tier.podAnnotations | toJson }}
{{- end }}

{{/*
This and the rest take (list $ component). Zones are no second spread constraint: the scheduler
would then ignore both constraints on a node that has no zone label.
*/}}
{{- define "dunlin.placement" -}}
{{- $tier := get (first .).Values (last .) -}}
{{- $peers := dict "matchLabels" (include "dunlin.selector" . | fromYaml) -}}
{{- $zones := dict "weight" 50 "podAffinityTerm" (dict "topologyKey" "topology.kubernetes.io/zone" "labelSelector" $peers) -}}
{{- $affinity := deepCopy ($tier.affinity | default dict) -}}
{{- $apart := $affinity.podAntiAffinity | default dict -}}
{{- $preferred := "preferredDuringSchedulingIgnoredDuringExecution" -}}
{{- $_ := set $apart $preferred (append (get $apart $preferred | default list) $zones) -}}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: {{ $tier.whenUnspreadable }}
    # Or a node that the pod may not use, such as the control plane's, would count as an empty one.
    nodeTaintsPolicy: Honor
    labelSelector: {{ toJson $peers }}
affinity: {{ set $affinity "podAntiAffinity" $apart | toJson }}
{{- range $field, $value := pick $tier "nodeSelector" "tolerations" "priorityClassName" }}
{{- if $value }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "dunlin.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "dunlin.metadata" (append . (print "-" (last .))) | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "dunlin.selector" . | nindent 6 }}
{{- end }}

{{/* Takes (list $ variable values), where the values have existingSecret and key. */}}
{{- define "dunlin.secretVariable" -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef:
      name: {{ (last .).existingSecret | default (include "dunlin.name" (first .)) | quote }}
      key: {{ (last .).key | quote }}
{{- end }}
