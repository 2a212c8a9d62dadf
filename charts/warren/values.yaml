# One image holds the operator and the broker.
image:
  repository: warren
  # Empty means the chart's appVersion.
  tag: ""
  # Pins the image, as sha256:...
  digest: ""
  pullPolicy: IfNotPresent

# For the operator's pods and, unless it sets its own, the Broker's: [{name: my-registry}]
imagePullSecrets: []

# The Broker that the chart makes in the release's namespace. Every key but `enabled` and `name` is a field of its
# spec: see `kubectl explain brokers.warrenmq.io.spec`.
broker:
  enabled: true
  name: warren
  # 1, 3 or 5. Three ride out the loss of one pod, and five the loss of two.
  replicas: 1
  # The namespaces that may use it besides the release's: a label selector, all or none. {} admits all too, but an
  # upgrade never replaces a narrower selector with it. Each namespace gets a vhost of its own.
  allowedNamespaces: {}
  # The namespaces that share the vhost / instead, and so must trust each other: a label selector, all or none.
  # sharedVhostNamespaces: {matchLabels: {team: platform}}
  # What each other namespace's vhost may hold.
  # namespaceLimits: {connections: 500, queues: 1000, bytes: 2Gi}
  # storage: {size: 50Gi, storageClassName: fast}
  # resources: {requests: {cpu: "1", memory: 2Gi}, limits: {memory: 2Gi}}
  # config: {maxMessageSize: 64Mi, maxConnections: 10000, logLevel: debug, logFormat: json}
  # service: {type: LoadBalancer, externalTrafficPolicy: Local}
  # With {} the operator issues and renews the certificate. With {secretName: warren-tls} you do.
  # tls: {}
  # mqtt: {enabled: true, webSocket: true}
  # stomp: {enabled: true, webSocket: true}
  # external: {secretName: my-rabbitmq}

# NAMESPACE/NAME of the Broker for resources with no brokerRef. Empty means the one above.
defaultBroker: ""

operator:
  # One replica works, and any others stand by.
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    # Enough for some 150,000 resources.
    limits: {memory: 1Gi}
  extraArgs: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# Regular backups of the Broker above, to a volume of their own that an uninstall keeps.
backup:
  enabled: false
  # As in a CronJob.
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  # How many backups stay. The volume needs room for one more.
  keep: 7
  storage:
    size: 20Gi
    # storageClassName: cheap
    # A claim of your own, in place of one that the chart makes.
    # existingClaim: my-backups
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    # It holds one message at a time, and the largest that any broker takes is 512 MiB.
    limits: {memory: 1Gi}

crds:
  # Run a Job before each upgrade that brings the CRDs up to date.
  upgrade: true

rbac:
  # Extend Kubernetes' view, edit and admin roles to Warren's resources.
  userRoles: true
  # Let every user of the cluster reach the Broker's management port through the API server, where the broker asks for
  # its own login. With this, a team needs only `edit` in its namespace for `warren peek`, `move`, `graph` and `open`.
  serviceProxy: true

# A NetworkPolicy leaves the Broker's client ports open, its peer port to its own pods, and its metrics port to the
# operator and the scrapers.
networkPolicy: {}
  # Unset, it is on, except that an upgrade does not add it to a namespace that has NetworkPolicies of its own.
  # enabled: true
  # The scrapers, as in a NetworkPolicy's `from`. Unset, they are the pods whose app.kubernetes.io/name is prometheus,
  # prometheus-agent, vmagent or alloy. If an upgrade added the policy, they are all pods until this is set.
  # metricsFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]

# serviceMonitor and prometheusRule need the Prometheus operator's CRDs.
monitoring:
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
    # Also scrape series for each queue of the Broker above, as a User with the tag monitoring that the chart makes.
    perQueue: false
    # Further Brokers for perQueue, as NAMESPACE/NAME.
    otherBrokers: []
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap with the Grafana dashboard, for Grafana's sidecar. Without labels it has grafana_dashboard: "1".
  dashboard:
    enabled: false
    labels: {}
    annotations: {}
