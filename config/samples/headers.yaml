# A headers exchange ignores the routing key, and compares a message's headers with each binding's arguments.
apiVersion: warrenmq.io/v1beta1
kind: Exchange
metadata:
  name: documents
spec:
  type: headers
---
apiVersion: warrenmq.io/v1beta1
kind: Queue
metadata:
  name: three-page-pdfs
---
# Every header must be equal. The text "3" is not the number 3.
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata:
  name: three-page-pdfs
spec:
  source: documents
  destination: three-page-pdfs
  arguments:
    format: pdf
    pages: 3
---
apiVersion: warrenmq.io/v1beta1
kind: Queue
metadata:
  name: pdfs-or-three-pages
---
# One equal header is enough. Names that start with x- are no conditions.
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata:
  name: pdfs-or-three-pages
spec:
  source: documents
  destination: pdfs-or-three-pages
  arguments:
    x-match: any
    format: pdf
    pages: 3
---
apiVersion: warrenmq.io/v1beta1
kind: Queue
metadata:
  name: ops-documents
---
# A value may be a table.
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata:
  name: ops-documents
spec:
  source: documents
  destination: ops-documents
  arguments:
    owner:
      team: ops
