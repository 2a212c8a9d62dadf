apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - bases/warrenmq.io_bindings.yaml
  - bases/warrenmq.io_brokers.yaml
  - bases/warrenmq.io_exchanges.yaml
  - bases/warrenmq.io_operatorpolicies.yaml
  - bases/warrenmq.io_permissions.yaml
  - bases/warrenmq.io_policies.yaml
  - bases/warrenmq.io_queues.yaml
  - bases/warrenmq.io_shovels.yaml
  - bases/warrenmq.io_topicpermissions.yaml
  - bases/warrenmq.io_users.yaml
  - bases/warrenmq.io_vhosts.yaml
