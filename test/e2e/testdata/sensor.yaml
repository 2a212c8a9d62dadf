apiVersion: warrenmq.io/v1beta1
kind: Queue
metadata: {name: sensor-readings}
---
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata: {name: sensor-readings}
spec: {source: amq.topic, destination: sensor-readings, routingKey: USA.*.*.TEMPERATURE}
