apiVersion: v1
kind: ServiceAccount
metadata:
  name: warren-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: warren-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: warren-operator}
subjects:
  - {kind: ServiceAccount, name: warren-operator}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: warren-operator-leader-election
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: warren-operator-leader-election}
subjects:
  - {kind: ServiceAccount, name: warren-operator}
