# A fanout exchange gives every queue that is bound to it a copy of every message.
apiVersion: warrenmq.io/v1beta1
kind: Exchange
metadata:
  name: announcements
spec:
  type: fanout
---
apiVersion: warrenmq.io/v1beta1
kind: Queue
metadata:
  name: email-notices
---
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata:
  name: email-notices
spec:
  source: announcements
  destination: email-notices
---
apiVersion: warrenmq.io/v1beta1
kind: Queue
metadata:
  name: sms-notices
---
# The key has no effect.
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata:
  name: sms-notices
spec:
  source: announcements
  destination: sms-notices
  routingKey: sms
