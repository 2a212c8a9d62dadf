# A direct exchange sends a message to the queues bound with exactly its routing key.
apiVersion: warrenmq.io/v1beta1
kind: Exchange
metadata:
  name: billing
spec:
  type: direct
---
apiVersion: warrenmq.io/v1beta1
kind: Queue
metadata:
  name: card-payments
---
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata:
  name: card-payments
spec:
  source: billing
  destination: card-payments
  routingKey: CreditCard
---
apiVersion: warrenmq.io/v1beta1
kind: Queue
metadata:
  name: wire-transfers
---
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata:
  name: wire-transfers
spec:
  source: billing
  destination: wire-transfers
  routingKey: WireTransfer
---
apiVersion: warrenmq.io/v1beta1
kind: Exchange
metadata:
  name: settings
spec:
  type: direct
---
apiVersion: warrenmq.io/v1beta1
kind: Queue
metadata:
  name: literal-key
---
# Here * is no wildcard.
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata:
  name: literal-key
  annotations:
    warrenmq.io/lint-ignore: wildcard
spec:
  source: settings
  destination: literal-key
  routingKey: my.*.value
---
apiVersion: warrenmq.io/v1beta1
kind: Queue
metadata:
  name: either-value
---
# A queue may be bound with several keys.
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata:
  name: first-value
spec:
  source: settings
  destination: either-value
  routingKey: value1
---
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata:
  name: second-value
spec:
  source: settings
  destination: either-value
  routingKey: value2
