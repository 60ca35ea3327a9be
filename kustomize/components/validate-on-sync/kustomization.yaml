# Fails the sync when the policy is bad, by running `descheduler validate --strict` in a Job.
# Argo CD applies the policy, then the Job, and the CronJob only if that passed. Flux waits for the Job.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - job.yaml
patches:
  - target: {kind: Namespace}
    patch: |-
      apiVersion: v1
      kind: Namespace
      metadata:
        name: descheduler
        annotations:
          argocd.argoproj.io/sync-wave: "-3"
  - target: {kind: ConfigMap, name: descheduler-policy}
    patch: |-
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: descheduler-policy
        annotations:
          argocd.argoproj.io/sync-wave: "-2"
          # The old policy must outlive a sync that fails. PruneLast would see to that, but it waits for a
          # healthy CronJob, and so would block the very fix for a policy whose last run failed.
          argocd.argoproj.io/sync-options: Prune=false
          argocd.argoproj.io/compare-options: IgnoreExtraneous
