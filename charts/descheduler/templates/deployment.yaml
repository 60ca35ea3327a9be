{{- if eq .Values.kind "Deployment" }}
{{- $elects := (.Values.leaderElection).enabled }}
{{- if and (gt (int .Values.replicas) 1) (not $elects) }}
{{- fail "more than one replica needs leaderElection.enabled, or each would evict up to the limits" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
{{ include "descheduler.metadata" (dict "root" . "annotations" .Values.deploymentAnnotations) }}
spec:
  replicas: {{ int .Values.replicas }}
  {{- if not $elects }}
  strategy: # Without leader election, two pods must never overlap.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels: {{- include "descheduler.selector" . | nindent 6 }}
  template: {{- include "descheduler.podTemplate" . | nindent 4 }}
{{- with .Values.podDisruptionBudget }}
{{- if .enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "descheduler.metadata" (dict "root" $ "annotations" .annotations) }}
spec:
  {{- if has (toJson .maxUnavailable) (list "null" "\"\"") }}
  minAvailable: {{ toJson .minAvailable }}
  {{- else }}
  maxUnavailable: {{ toJson .maxUnavailable }}
  {{- end }}
  {{- with .unhealthyPodEvictionPolicy }}
  unhealthyPodEvictionPolicy: {{ . }}
  {{- end }}
  selector:
    matchLabels: {{- include "descheduler.selector" $ | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
