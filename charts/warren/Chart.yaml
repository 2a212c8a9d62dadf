apiVersion: v2
name: warren
description: Message topology as Kubernetes resources, with its own RabbitMQ-compatible broker
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [amqp, rabbitmq, messaging, operator]
home: https://github.com/warrenmq/warren
annotations:
  licenses: Apache-2.0
