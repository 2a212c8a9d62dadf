# Every user of the cluster may reach the broker's management port through the API server, where the broker asks for
# its own login. With this, a team needs only `edit` in its namespace for `warren peek`, `move`, `graph` and `open`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: warren-service-proxy
rules:
  - apiGroups: [""]
    resources: [services/proxy]
    resourceNames: ["http:warren:15672", "https:warren:15671"]
    verbs: [get, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: warren-service-proxy
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: warren-service-proxy}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
