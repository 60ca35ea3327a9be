apiVersion: batch/v1
kind: Job
metadata:
  name: descheduler-validate
  namespace: descheduler
  annotations:
    # Not PreSync: that would run before the new ConfigMap exists.
    argocd.argoproj.io/hook: Sync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
    argocd.argoproj.io/sync-wave: "-1"
    kustomize.toolkit.fluxcd.io/force: enabled # A Job is immutable, so Flux must replace it.
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 240
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: validate
          image: descheduler:0.2.0
          command: [/bin/descheduler]
          args: [validate, --strict, /policy-dir/policy.yaml]
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
            limits:
              memory: 128Mi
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
