# The operator. Apply ../setup before, and ../broker afterwards. Nothing here holds data, so it is safe to delete.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: warren-system
resources:
  - ../manager
labels:
  - pairs:
      app.kubernetes.io/part-of: warren
