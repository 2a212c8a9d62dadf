# A login for an application. The User's status.binding.name is a Secret whose `uri` is ready to connect to.
apiVersion: warrenmq.io/v1beta1
kind: User
metadata:
  name: sample-app
---
# The application may publish and consume, but the topology belongs to the manifests.
apiVersion: warrenmq.io/v1beta1
kind: Permission
metadata:
  name: sample-app
spec:
  userReference:
    name: sample-app
  permissions:
    write: .*
    read: .*
