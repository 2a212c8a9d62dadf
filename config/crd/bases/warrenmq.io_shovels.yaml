---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: shovels.warrenmq.io
spec:
  group: warrenmq.io
  names:
    categories:
    - warren
    kind: Shovel
    listKind: ShovelList
    plural: shovels
    shortNames:
    - wsh
    singular: shovel
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.vhost
      name: Vhost
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.rate
      name: Rate
      type: integer
    - jsonPath: .status.forwarded
      name: Forwarded
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[0].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[0].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          Shovel moves messages from a queue to another queue or an exchange, in its vhost or between two brokers.
          It is Ready only while it runs.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec is what is asked for.
            properties:
              ackMode:
                default: on-confirm
                description: |-
                  AckMode is when a message is removed from the source. With on-confirm that is once the destination has
                  confirmed it. With on-publish or no-ack, a failure on RabbitMQ can lose messages.
                enum:
                - on-confirm
                - on-publish
                - no-ack
                type: string
              addForwardHeaders:
                description: AddForwardHeaders is an older name of destAddForwardHeaders.
                type: boolean
              brokerRef:
                description: BrokerRef names the Broker. Without it the operator's
                  default Broker is used. It cannot change once applied.
                properties:
                  name:
                    description: Name is the Broker's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: Namespace is the Broker's namespace. It defaults
                      to that of the resource.
                    maxLength: 63
                    type: string
                required:
                - name
                type: object
              deleteAfter:
                description: DeleteAfter is an older name of srcDeleteAfter, which
                  wins if both are given.
                maxLength: 15
                pattern: ^(never|queue-length|[0-9]+)$
                type: string
              deletionPolicy:
                default: delete
                description: DeletionPolicy is retain to leave the shovel running
                  on the broker when this resource is deleted.
                enum:
                - delete
                - retain
                type: string
              destAddForwardHeaders:
                description: DestAddForwardHeaders adds the header x-shovelled, which
                  says where a message came from.
                type: boolean
              destAddTimestampHeader:
                description: DestAddTimestampHeader adds the header x-shovelled-timestamp,
                  in seconds since 1970.
                type: boolean
              destAddress:
                description: DestAddress is the destination, with destProtocol amqp10.
                maxLength: 1024
                type: string
              destApplicationProperties:
                description: DestApplicationProperties are set on each message, with
                  destProtocol amqp10.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              destExchange:
                description: DestExchange is the exchange to which messages go. An
                  empty one is the default exchange.
                maxLength: 255
                type: string
              destExchangeKey:
                description: DestExchangeKey replaces each message's routing key.
                maxLength: 255
                type: string
              destMessageAnnotations:
                description: DestMessageAnnotations are set on each message, with
                  destProtocol amqp10.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              destPredeclared:
                description: DestPredeclared makes the shovel fail while destQueue
                  is missing, and never declare it.
                type: boolean
              destProperties:
                description: DestProperties are set on each message, with destProtocol
                  amqp10.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              destProtocol:
                description: DestProtocol is like srcProtocol.
                enum:
                - amqp091
                - amqp10
                type: string
              destPublishProperties:
                description: DestPublishProperties replace properties of each message,
                  such as delivery_mode.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              destQueue:
                description: |-
                  DestQueue is the queue to which messages go. The shovel declares it if it is missing.
                  With neither this nor destExchange, a message goes to the exchange to which it was first published.
                maxLength: 255
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: a name on the broker is at most 255 bytes of UTF-8; shorten
                    it
                  rule: size(bytes(self)) <= 255
              destQueueArgs:
                description: DestQueueArgs are the arguments with which a missing
                  destQueue is declared.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              name:
                description: Name is the shovel's name on the broker. It defaults
                  to metadata.name, and cannot change once applied.
                maxLength: 255
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: a name on the broker is at most 255 bytes of UTF-8; shorten
                    it
                  rule: size(bytes(self)) <= 255
              prefetchCount:
                description: PrefetchCount is an older name of srcPrefetchCount, which
                  wins if both are given.
                format: int32
                maximum: 65535
                minimum: 0
                type: integer
              reconnectDelay:
                description: ReconnectDelay is how many seconds pass before a shovel
                  that has failed is tried again. With 0 it is not.
                format: int32
                maximum: 86400
                minimum: 0
                type: integer
              srcAddress:
                description: SrcAddress is the source, with srcProtocol amqp10.
                maxLength: 1024
                type: string
              srcConsumerArgs:
                description: SrcConsumerArgs are the arguments of the shovel's consumer,
                  such as x-priority.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              srcDeleteAfter:
                description: |-
                  SrcDeleteAfter ends the shovel: queue-length after the messages that were waiting when it started, or a number in
                  quotes after that many. The Shovel is then completed, and runs again only if its settings are edited. The default is never.
                maxLength: 15
                pattern: ^(never|queue-length|[0-9]+)$
                type: string
              srcExchange:
                description: |-
                  SrcExchange is an exchange whose messages are copied, through a temporary queue. What is published while the
                  shovel does not run is missed, so prefer a srcQueue with a Binding.
                maxLength: 255
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: a name on the broker is at most 255 bytes of UTF-8; shorten
                    it
                  rule: size(bytes(self)) <= 255
              srcExchangeKey:
                description: SrcExchangeKey is the key with which the temporary queue
                  is bound to srcExchange.
                maxLength: 255
                type: string
              srcPredeclared:
                description: SrcPredeclared makes the shovel fail while srcQueue is
                  missing, and never declare it.
                type: boolean
              srcPrefetchCount:
                description: SrcPrefetchCount is how many messages may be on their
                  way at once. The broker's default is 1000.
                format: int32
                maximum: 65535
                minimum: 0
                type: integer
              srcProtocol:
                description: SrcProtocol is amqp091 by default. Only a shovel that
                  runs on RabbitMQ can have amqp10.
                enum:
                - amqp091
                - amqp10
                type: string
              srcQueue:
                description: SrcQueue is the queue whose messages are moved. The shovel
                  declares it if it is missing.
                maxLength: 255
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: a name on the broker is at most 255 bytes of UTF-8; shorten
                    it
                  rule: size(bytes(self)) <= 255
              srcQueueArgs:
                description: SrcQueueArgs are the arguments with which a missing srcQueue
                  is declared.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              suspend:
                description: |-
                  Suspend stops the operator from changing the broker for this resource. Status still reports what is there,
                  and deleting a suspended resource leaves its object on the broker.
                type: boolean
              uriSecret:
                description: |-
                  URISecret names a Secret with the keys srcUri and destUri. Each has an AMQP URI, or several with commas between
                  them, and amqp:///VHOST is a vhost of this broker. Without the Secret, both ends are in the Shovel's vhost.
                  Only the Broker's own namespace may name any other. On Warren, srcCacert and destCacert may have the authority of an
                  amqps address, in PEM.
                properties:
                  name:
                    description: Name is the object's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              vhost:
                description: |-
                  Vhost is the name of the virtual host on the broker. Without it the namespace's own is used.
                  It cannot change once applied.
                maxLength: 255
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: a name on the broker is at most 255 bytes of UTF-8; shorten
                    it
                  rule: size(bytes(self)) <= 255
            type: object
            x-kubernetes-validations:
            - message: give exactly one of srcQueue, srcExchange and srcAddress
              rule: '[has(self.srcQueue), has(self.srcExchange), has(self.srcAddress)].exists_one(given,
                given)'
            - message: give at most one of destQueue, destExchange and destAddress
              rule: '[has(self.destQueue), has(self.destExchange), has(self.destAddress)].filter(given,
                given).size() <= 1'
            - fieldPath: .srcExchangeKey
              message: srcExchangeKey needs srcExchange
              rule: '!has(self.srcExchangeKey) || has(self.srcExchange)'
            - fieldPath: .destExchangeKey
              message: destExchangeKey cannot stand beside destQueue
              rule: '!has(self.destExchangeKey) || !has(self.destQueue)'
          status:
            default:
              observedGeneration: -1
            description: Status is what the operator last saw.
            properties:
              applied:
                description: Applied is the object that this resource made or adopted.
                  An edit or a delete acts on it and on nothing else.
                properties:
                  broker:
                    description: Broker is the Broker that has the object.
                    properties:
                      name:
                        description: Name is the Broker's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        description: Namespace is the Broker's namespace. It defaults
                          to that of the resource.
                        maxLength: 63
                        type: string
                    required:
                    - name
                    type: object
                  generation:
                    description: Generation is the metadata.generation that asked
                      for the object.
                    format: int64
                    type: integer
                  object:
                    description: Object is the object's name and properties. It never
                      holds a password.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  since:
                    description: Since is when this resource first made or adopted
                      the object.
                    format: date-time
                    type: string
                required:
                - broker
                - generation
                - object
                - since
                type: object
              completedGeneration:
                description: CompletedGeneration is the metadata.generation that has
                  run to its end, and is not run again.
                format: int64
                type: integer
              conditions:
                description: Conditions are Ready, Reconciling and Stalled. When Ready
                  is false, its message says what is wrong and what to do.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              forwarded:
                description: Forwarded is how many messages it had moved at the last
                  refresh, since it last started.
                format: int64
                type: integer
              observedGeneration:
                default: -1
                description: ObservedGeneration is the metadata.generation that the
                  conditions describe, or -1 before the operator has seen the resource.
                format: int64
                type: integer
              pending:
                description: Pending is an object that this resource has asked the
                  broker for, without yet knowing the outcome.
                properties:
                  broker:
                    description: Broker is the Broker that has the object.
                    properties:
                      name:
                        description: Name is the Broker's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        description: Namespace is the Broker's namespace. It defaults
                          to that of the resource.
                        maxLength: 63
                        type: string
                    required:
                    - name
                    type: object
                  generation:
                    description: Generation is the metadata.generation that asked
                      for the object.
                    format: int64
                    type: integer
                  object:
                    description: Object is the object's name and properties. It never
                      holds a password.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  since:
                    description: Since is when this resource first made or adopted
                      the object.
                    format: date-time
                    type: string
                required:
                - broker
                - generation
                - object
                - since
                type: object
              rate:
                description: Rate is how many messages it moved each second at the
                  last refresh, rounded up.
                format: int64
                type: integer
              reason:
                description: Reason is why it is terminated or held up, in the broker's
                  words.
                maxLength: 1000
                type: string
              revoked:
                description: Revoked says that the object was removed because the
                  namespace lost its access. It returns, in the same vhost, when the
                  access does.
                type: boolean
              state:
                description: State is starting, running, terminated (it has failed)
                  or completed. It is absent while it is not known.
                maxLength: 63
                type: string
              uriSecretVersion:
                description: URISecretVersion is the resourceVersion of the uriSecret
                  that was last applied.
                maxLength: 255
                type: string
              vhost:
                description: 'Vhost is the resource''s virtual host: the one in which
                  it was applied, else spec.vhost, else its namespace''s own.'
                maxLength: 255
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.name
          message: name cannot change once applied; create another Shovel and delete
            this one
          rule: '!has(oldSelf.status) || !has(oldSelf.status.applied) || (has(self.spec.name)
            ? self.spec.name : self.metadata.name) == (has(oldSelf.spec.name) ? oldSelf.spec.name
            : oldSelf.metadata.name)'
        - fieldPath: .spec.vhost
          message: vhost cannot change once applied; create another Shovel and delete
            this one
          rule: '!has(oldSelf.status) || !has(oldSelf.status.applied) || !has(self.spec.vhost)
            || has(oldSelf.spec.vhost) && self.spec.vhost == oldSelf.spec.vhost ||
            self.spec.vhost == (has(oldSelf.status.vhost) ? oldSelf.status.vhost :
            has(oldSelf.spec.vhost) ? oldSelf.spec.vhost : ''/'')'
        - fieldPath: .spec.brokerRef
          message: brokerRef cannot change once applied; create another Shovel and
            delete this one
          rule: '!has(oldSelf.status) || !has(oldSelf.status.applied) || (has(self.spec.brokerRef)
            ? self.spec.brokerRef.name == oldSelf.status.applied.broker.name && (has(self.spec.brokerRef.__namespace__)
            ? self.spec.brokerRef.__namespace__ == oldSelf.status.applied.broker.__namespace__
            : has(oldSelf.spec.brokerRef) && !has(oldSelf.spec.brokerRef.__namespace__))
            : !has(oldSelf.spec.brokerRef))'
    served: true
    storage: true
    subresources:
      status: {}
