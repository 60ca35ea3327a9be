apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: descheduler-prometheus-token
  namespace: descheduler
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [prometheus-token]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: descheduler-prometheus-token
  namespace: descheduler
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: descheduler-prometheus-token
subjects:
  - kind: ServiceAccount
    name: descheduler
