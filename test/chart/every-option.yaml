# Values that switch on every optional part of the chart, for `make lint`.
image:
  repository: registry.example.com:5000/warren
  tag: "20260101"
  digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
  pullPolicy: Always
imagePullSecrets: [{name: registry}]
defaultBroker: messaging/shared
broker:
  name: payments
  replicas: 3
  mqtt: {enabled: true, webSocket: true}
  stomp: {enabled: true, webSocket: true}
  allowedNamespaces: {matchLabels: {team: payments}}
  sharedVhostNamespaces: none
  namespaceLimits: {connections: 500, queues: 1000, bytes: 2Gi}
  storage: {size: 50Gi, storageClassName: fast}
  config: {maxMessageSize: 64Mi, maxConnections: 10000, memoryLimit: 1Gi, diskFreeLimit: 1Gi, handshakeTimeout: 5s, logLevel: warn, logFormat: json}
  service: {type: LoadBalancer, loadBalancerClass: example.com/internal, externalTrafficPolicy: Local}
  tls: {secretName: warren-tls, disableNonTLSListeners: true}
operator:
  replicas: 2
  extraArgs: [--log-level=debug]
  podLabels: {team: platform}
  podAnnotations: {example.com/note: "a: b"}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{key: dedicated, operator: Exists}]
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          labelSelector: {matchLabels: {app.kubernetes.io/name: warren-operator}}
  priorityClassName: system-cluster-critical
backup: {enabled: true, schedule: "@hourly", timeZone: Europe/Paris, keep: 48, storage: {size: 100Gi, storageClassName: cheap}}
networkPolicy:
  enabled: true
  metricsFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
monitoring:
  serviceMonitor: {enabled: true, perQueue: true, otherBrokers: [messaging/shared], labels: {release: prometheus}}
  prometheusRule: {enabled: true, labels: {release: prometheus}}
  dashboard: {enabled: true, labels: {dashboards: platform}, annotations: {grafana_folder: Messaging}}
