# With --removal-guard the operator applies one admission policy, which keeps `kubectl delete -k` from destroying data.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: warren-operator-removal-guard
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [warren-removal-guard]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: warren-operator-removal-guard
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: warren-operator-removal-guard}
subjects:
  - {kind: ServiceAccount, name: warren-operator}
