apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - service-account.yaml
  - role.yaml
  - leader-election-role.yaml
  - removal-guard.yaml
  - view-role.yaml
  - edit-role.yaml
