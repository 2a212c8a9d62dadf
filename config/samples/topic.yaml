# A topic exchange compares keys word by word, split at dots. In a binding, * is one word and # is any number.
apiVersion: warrenmq.io/v1beta1
kind: Exchange
metadata:
  name: events
spec:
  type: topic
---
apiVersion: warrenmq.io/v1beta1
kind: Queue
metadata:
  name: errors
---
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata:
  name: errors
spec:
  source: events
  destination: errors
  routingKey: "*.error"
---
apiVersion: warrenmq.io/v1beta1
kind: Queue
metadata:
  name: one-more-word
---
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata:
  name: one-more-word
spec:
  source: events
  destination: one-more-word
  routingKey: aaa.*
---
apiVersion: warrenmq.io/v1beta1
kind: Queue
metadata:
  name: lazy-animals
---
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata:
  name: lazy-animals
spec:
  source: events
  destination: lazy-animals
  routingKey: "lazy.#"
---
apiVersion: warrenmq.io/v1beta1
kind: Queue
metadata:
  name: exact-key
---
# Only bindings have wildcards: a message with the key my.*.value does not match.
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata:
  name: exact-key
spec:
  source: events
  destination: exact-key
  routingKey: my.foo.value
---
apiVersion: warrenmq.io/v1beta1
kind: Queue
metadata:
  name: temperatures
---
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata:
  name: temperatures
spec:
  source: events
  destination: temperatures
  routingKey: USA.*.*.TEMPERATURE
