apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - operator.yaml
configurations:
  - image-fields.yaml
images:
  - {name: warren, newTag: 0.1.0}
