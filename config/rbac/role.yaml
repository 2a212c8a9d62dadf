---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: warren-operator
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - create
  - delete
  - list
  - patch
  - watch
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - persistentvolumeclaims
  verbs:
  - get
  - patch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - delete
  - list
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - create
  - get
  - list
  - update
  - watch
- apiGroups:
  - ""
  resources:
  - services
  verbs:
  - create
  - get
  - list
  - patch
  - update
  - watch
- apiGroups:
  - apps
  resources:
  - statefulsets
  verbs:
  - create
  - get
  - list
  - patch
  - update
  - watch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - create
  - get
  - list
  - patch
  - update
  - watch
- apiGroups:
  - warrenmq.io
  resources:
  - bindings
  - exchanges
  - operatorpolicies
  - permissions
  - policies
  - queues
  - shovels
  - topicpermissions
  - users
  - vhosts
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - warrenmq.io
  resources:
  - bindings/status
  - brokers/status
  - exchanges/status
  - operatorpolicies/status
  - permissions/status
  - policies/status
  - queues/status
  - shovels/status
  - topicpermissions/status
  - users/status
  - vhosts/status
  verbs:
  - patch
- apiGroups:
  - warrenmq.io
  resources:
  - brokers
  verbs:
  - get
  - list
  - watch
