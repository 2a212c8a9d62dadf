# Whoever may edit a namespace may declare topology in it. Brokers are left out, because an external Broker makes the
# operator connect to an address of its author's choosing.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: warren-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [warrenmq.io]
    resources: [bindings, exchanges, operatorpolicies, permissions, policies, queues, shovels, topicpermissions, users, vhosts]
    verbs: [create, update, patch, delete, deletecollection]
