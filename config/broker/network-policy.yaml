apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: warren-broker
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: warren-broker, app.kubernetes.io/instance: warren}
  policyTypes: [Ingress]
  ingress:
    # Clients: AMQP, HTTP, MQTT and STOMP, with and without TLS and WebSocket. Linkerd and Istio bring them to the last two.
    - ports:
        - {protocol: TCP, port: 5672}
        - {protocol: TCP, port: 5671}
        - {protocol: TCP, port: 15672}
        - {protocol: TCP, port: 15671}
        - {protocol: TCP, port: 1883}
        - {protocol: TCP, port: 8883}
        - {protocol: TCP, port: 15675}
        - {protocol: TCP, port: 15676}
        - {protocol: TCP, port: 61613}
        - {protocol: TCP, port: 61614}
        - {protocol: TCP, port: 15674}
        - {protocol: TCP, port: 15673}
        - {protocol: TCP, port: 4143}
        - {protocol: TCP, port: 15008}
    # Replication.
    - ports: [{protocol: TCP, port: 25672}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: warren-broker, app.kubernetes.io/instance: warren}
    # Metrics: the operator, and the usual scrapers. Add yours if its pods have another name.
    - ports: [{protocol: TCP, port: 15692}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: warren-operator}
        - namespaceSelector: {}
          podSelector:
            matchExpressions:
              - {key: app.kubernetes.io/name, operator: In, values: [prometheus, prometheus-agent, vmagent, alloy]}
