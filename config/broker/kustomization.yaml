apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: warren-system
resources:
  - broker.yaml
  - network-policy.yaml
  - service-proxy.yaml
