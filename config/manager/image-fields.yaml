# Makes an overlay's `images` change BROKER_IMAGE together with the operator's own image.
images:
  - kind: Deployment
    path: spec/template/spec/containers[]/env[]/value
