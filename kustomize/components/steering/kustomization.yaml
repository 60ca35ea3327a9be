# Lets the job set and remove its own soft taint, for `placement.steer`, and change nothing else of a node.
# It needs Kubernetes 1.30 or later, for the admission policy that narrows the permission.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - admission.yaml
  - rbac.yaml
