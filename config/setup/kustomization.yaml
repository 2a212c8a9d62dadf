# What is applied first, and stays when Warren is removed. Deleting it destroys all messages, with the namespace.
# The operator's rights are here because it needs them after its Deployment is deleted, to remove its finalizers.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: warren-system
resources:
  - namespace.yaml
  - ../crd
  - ../rbac
labels:
  - pairs:
      app.kubernetes.io/part-of: warren
