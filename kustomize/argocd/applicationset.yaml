# One CronJob in each cluster whose Secret has the label `descheduler`. Its value names the overlay.
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: descheduler
  namespace: argocd
spec:
  goTemplate: true
  goTemplateOptions: [missingkey=error]
  generators:
    - clusters:
        selector:
          matchExpressions:
            - {key: descheduler, operator: Exists}
  template:
    metadata:
      name: "descheduler-{{ .nameNormalized }}"
    spec:
      project: default
      source:
        repoURL: https://git.example.com/platform/descheduler.git # Your copy of this repository.
        targetRevision: main
        path: "kustomize/overlays/{{ .metadata.labels.descheduler }}"
        kustomize:
          commonAnnotationsEnvsubst: true
          commonAnnotations:
            descheduler/revision: ${ARGOCD_APP_REVISION}
      destination:
        server: "{{ .server }}"
        namespace: descheduler
      syncPolicy:
        automated: {prune: true, selfHeal: true}
