# Every queue can be reached with no binding: publish to the exchange "" with the name of the queue as the key.
apiVersion: warrenmq.io/v1beta1
kind: Queue
metadata:
  name: tasks
