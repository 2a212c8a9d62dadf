# The CRDs and the operator. Apply ../broker afterwards: kubectl cannot apply a CRD and a resource of it at once.
# Deleting this folder loses no data: the operator's --removal-guard keeps the namespace and the CRDs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: warren-system
resources:
  - namespace.yaml
  - ../crd
  - ../rbac
  - ../manager
labels:
  - pairs:
      app.kubernetes.io/part-of: warren
