apiVersion: batch/v1
kind: CronJob
metadata:
  name: descheduler
  labels:
    app.kubernetes.io/name: descheduler
spec:
  schedule: "*/15 * * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 300
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      activeDeadlineSeconds: 840 # Above the --timeout and the 15 seconds after it, and below the schedule.
      backoffLimit: 2
      podFailurePolicy:
        rules:
          # A pod that was lost with its node has no exit code, and may have evicted.
          - action: FailJob
            onPodConditions:
              - {type: DisruptionTarget, status: "True"}
          # Exit 3 evicted nothing. After any other, a retry would count the limits from zero again.
          - action: FailJob
            onExitCodes:
              containerName: descheduler
              operator: NotIn
              values: [3]
      template:
        metadata:
          labels:
            app.kubernetes.io/name: descheduler
        spec:
          serviceAccountName: descheduler
          restartPolicy: Never
          enableServiceLinks: false
          terminationGracePeriodSeconds: 15
          securityContext:
            runAsNonRoot: true # The image has a numeric user; OpenShift picks its own.
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: descheduler
              # Not published: build it from the Containerfile, and name yours under `images` in an overlay.
              image: descheduler:0.2.0
              command: [/bin/descheduler]
              args: # Components replace these by position.
                - --dry-run=true
                - --secure-port=0
                - --policy-config-file=/policy-dir/policy.yaml
                - --logging-format=json
                - --client-connection-qps=20
                - --timeout=13m # Moves that are under way by then are judged by the next run, two minutes later.
              env:
                - name: POD_NAME
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.name
                - name: POD_NAMESPACE
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.namespace
                - name: DESCHEDULER_POLICY_REVISION
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.annotations['descheduler/revision']
              resources: # See "Sizing" in docs/performance.md.
                requests:
                  cpu: 250m
                  memory: 128Mi
                limits:
                  memory: 768Mi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - name: policy
                  mountPath: /policy-dir
                  readOnly: true
          volumes:
            - name: policy
              configMap:
                name: descheduler-policy
