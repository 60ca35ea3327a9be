apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: descheduler-lease
  namespace: descheduler
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create] # RBAC cannot limit create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [descheduler]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: descheduler-lease
  namespace: descheduler
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: descheduler-lease
subjects:
  - kind: ServiceAccount
    name: descheduler
