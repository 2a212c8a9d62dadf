# Whoever may view a namespace may view Warren's resources in it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: warren-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [warrenmq.io]
    resources: [bindings, brokers, exchanges, operatorpolicies, permissions, policies, queues, shovels, topicpermissions, users, vhosts]
    verbs: [get, list, watch]
