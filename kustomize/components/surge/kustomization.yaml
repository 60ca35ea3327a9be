# Lets the job restart a Deployment, for `loneReplica: Surge`, and change nothing else of it.
# It needs Kubernetes 1.30 or later, for the admission policy that narrows the permission.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - admission.yaml
  - rbac.yaml
