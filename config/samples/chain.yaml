# Exchanges may be bound to exchanges. A queue gets one copy of a message, however many paths lead to it.
apiVersion: warrenmq.io/v1beta1
kind: Exchange
metadata:
  name: orders
spec:
  type: topic
---
apiVersion: warrenmq.io/v1beta1
kind: Exchange
metadata:
  name: order-copies
spec:
  type: fanout
---
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata:
  name: orders-to-copies
spec:
  source: orders
  destination: order-copies
  destinationType: exchange
  routingKey: "order.#"
---
apiVersion: warrenmq.io/v1beta1
kind: Queue
metadata:
  name: shipping
---
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata:
  name: shipping
spec:
  source: order-copies
  destination: shipping
---
apiVersion: warrenmq.io/v1beta1
kind: Queue
metadata:
  name: analytics
---
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata:
  name: analytics
spec:
  source: order-copies
  destination: analytics
---
# A second path to shipping.
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata:
  name: paid-orders
spec:
  source: orders
  destination: shipping
  routingKey: order.paid
---
# A cycle.
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata:
  name: copies-to-orders
spec:
  source: order-copies
  destination: orders
  destinationType: exchange
