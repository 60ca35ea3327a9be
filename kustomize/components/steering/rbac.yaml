apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: descheduler-steering
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch, descheduler-steering] # The last is only a mark, by which the admission policy knows the account.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: descheduler-steering
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: descheduler-steering
subjects:
  - kind: ServiceAccount
    name: descheduler
