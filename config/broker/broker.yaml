# The default broker: resources with no brokerRef use it, from any namespace. Each gets a vhost of its own.
apiVersion: warrenmq.io/v1beta1
kind: Broker
metadata:
  name: warren
spec:
  allowedNamespaces: {}
