# A queue that is bound to two exchanges gets the messages of both.
apiVersion: warrenmq.io/v1beta1
kind: Exchange
metadata:
  name: web-signups
spec:
  type: fanout
---
apiVersion: warrenmq.io/v1beta1
kind: Exchange
metadata:
  name: app-signups
spec:
  type: fanout
---
apiVersion: warrenmq.io/v1beta1
kind: Queue
metadata:
  name: signups
---
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata:
  name: web-signups
spec:
  source: web-signups
  destination: signups
---
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata:
  name: app-signups
spec:
  source: app-signups
  destination: signups
