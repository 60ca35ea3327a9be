apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: descheduler
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/descheduler.git # Your copy of this repository.
    targetRevision: main
    path: kustomize/overlays/first-install
    kustomize:
      # The pod reads this annotation, and puts the commit in its report and its trace.
      commonAnnotationsEnvsubst: true
      commonAnnotations:
        descheduler/revision: ${ARGOCD_APP_REVISION}
  destination:
    server: https://kubernetes.default.svc
    namespace: descheduler
  syncPolicy:
    automated: {prune: true, selfHeal: true}
