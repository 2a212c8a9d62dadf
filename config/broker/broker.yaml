# The default broker: resources with no brokerRef use it, from any namespace.
apiVersion: warrenmq.io/v1beta1
kind: Broker
metadata:
  name: warren
spec:
  allowedNamespaces: {}
