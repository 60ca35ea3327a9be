{{- if eq .Values.kind "CronJob" }}
apiVersion: {{ .Values.cronJobApiVersion | default "batch/v1" }}
kind: CronJob
{{ include "descheduler.metadata" (dict "root" . "labels" .Values.cronJobLabels "annotations" .Values.cronJobAnnotations) }}
spec:
  schedule: {{ quote .Values.schedule }}
  concurrencyPolicy: Forbid
  {{- range $key := list "suspend" "timeZone" "startingDeadlineSeconds" "successfulJobsHistoryLimit" "failedJobsHistoryLimit" }}
  {{- if not (has (toJson (index $.Values $key)) (list "null" "\"\"")) }}
  {{ $key }}: {{ toJson (index $.Values $key) }}
  {{- end }}
  {{- end }}
  jobTemplate:
    metadata:
      labels: {{- .Values.jobLabels | default dict | toYaml | nindent 8 }}
      annotations: {{- .Values.jobAnnotations | default dict | toYaml | nindent 8 }}
    spec:
      {{- range $key := list "activeDeadlineSeconds" "ttlSecondsAfterFinished" }}
      {{- if not (has (toJson (index $.Values $key)) (list "null" "\"\"")) }}
      {{ $key }}: {{ toJson (index $.Values $key) }}
      {{- end }}
      {{- end }}
      backoffLimit: 2
      podFailurePolicy:
        rules:
          # A pod that was lost with its node has no exit code, and may have evicted.
          - action: FailJob
            onPodConditions:
              - {type: DisruptionTarget, status: "True"}
          # Exit 3 evicted nothing. After any other, a retry would count the limits from zero again.
          - action: FailJob
            onExitCodes: {containerName: descheduler, operator: NotIn, values: [3]}
      template: {{- include "descheduler.podTemplate" . | nindent 8 }}
{{- end }}
