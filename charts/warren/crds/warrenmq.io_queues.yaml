---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: queues.warrenmq.io
spec:
  group: warrenmq.io
  names:
    categories:
    - warren
    kind: Queue
    listKind: QueueList
    plural: queues
    shortNames:
    - wq
    singular: queue
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.vhost
      name: Vhost
      type: string
    - jsonPath: .status.messages
      name: Messages
      type: integer
    - jsonPath: .status.delayed
      name: Delayed
      type: integer
    - jsonPath: .status.consumers
      name: Consumers
      type: integer
    - jsonPath: .status.parked
      name: Parked
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.stream.lag
      name: Lag
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Queue holds messages until consumers take them.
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
            default: {}
            description: Spec is what is asked for.
            properties:
              arguments:
                description: |-
                  Arguments are the queue's optional arguments, such as x-dead-letter-strategy. One that a field of this spec sets is refused.
                  Whole numbers become 64-bit integers; lists and maps nest.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              autoDelete:
                description: AutoDelete makes the broker remove the queue, with its
                  messages, when its last consumer goes. The operator then makes it
                  again.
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
              consumerTimeout:
                description: |-
                  ConsumerTimeout is how long a delivery may stay unacknowledged, such as 5m, before it goes back to the queue. Without
                  it there is no limit. It stands for x-consumer-timeout. RabbitMQ cannot do this.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: a duration must be from 1ms to 87600h (ten years) in the
                    units ms, s, m and h, such as 90s or 1h30m
                  rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                    >= duration('1ms') && duration(self) <= duration('87600h')
              deadLetter:
                description: DeadLetter says where a message goes when it is rejected,
                  expires, overflows or has had all its attempts.
                properties:
                  exchange:
                    description: Exchange is the name on the broker of an exchange
                      in the same vhost. It stands for x-dead-letter-exchange.
                    maxLength: 255
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: a name on the broker is at most 255 bytes of UTF-8;
                        shorten it
                      rule: size(bytes(self)) <= 255
                  queue:
                    description: Queue is the name on the broker of a queue in the
                      same vhost. It stands for the default exchange with that name
                      as the routing key.
                    maxLength: 255
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: a name on the broker is at most 255 bytes of UTF-8;
                        shorten it
                      rule: size(bytes(self)) <= 255
                  routingKey:
                    description: RoutingKey is the key with which dead letters go
                      to the exchange. Without it each keeps its own. It stands for
                      x-dead-letter-routing-key.
                    maxLength: 255
                    type: string
                    x-kubernetes-validations:
                    - message: a routing key is at most 255 bytes of UTF-8; shorten
                        it
                      rule: size(bytes(self)) <= 255
                type: object
                x-kubernetes-validations:
                - message: in a deadLetter, set exactly one of queue and exchange
                  rule: has(self.queue) != has(self.exchange)
                - message: a routingKey goes with an exchange, and a queue needs none
                  rule: '!has(self.queue) || !has(self.routingKey)'
              deduplication:
                description: Deduplication confirms a second message with the same
                  message-id, and does not queue it. RabbitMQ cannot do this.
                properties:
                  window:
                    description: Window is how long an id is remembered, such as 10m.
                      It stands for x-deduplication-window.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: a duration must be from 1ms to 87600h (ten years) in
                        the units ms, s, m and h, such as 90s or 1h30m
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                        >= duration('1ms') && duration(self) <= duration('87600h')
                required:
                - window
                type: object
              deleteIfEmpty:
                default: true
                description: DeleteIfEmpty holds back the deletion while the queue
                  has ready, unacknowledged or delayed messages. Set it to false to
                  discard them.
                type: boolean
              deleteIfUnused:
                default: true
                description: DeleteIfUnused holds back the deletion while the queue
                  has consumers. Set it to false to cancel them.
                type: boolean
              deletionPolicy:
                default: delete
                description: DeletionPolicy says whether deleting this resource deletes
                  the queue or retains it on the broker.
                enum:
                - delete
                - retain
                type: string
              durable:
                default: true
                description: Durable makes the queue and its persistent messages outlive
                  a restart of the broker.
                type: boolean
              expires:
                description: |-
                  Expires is how long the queue may go unused, such as 24h, before the broker removes it with its messages. The operator
                  then makes it again. It stands for x-expires.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: a duration must be from 1ms to 87600h (ten years) in the
                    units ms, s, m and h, such as 90s or 1h30m
                  rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                    >= duration('1ms') && duration(self) <= duration('87600h')
              maxAge:
                description: MaxAge is how long a stream keeps a message, such as
                  12h, 1h30m or 7D. Y, M and D are years, months and days. It stands
                  for x-max-age.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: maxAge must be at least 1s, in whole hours, minutes and
                    seconds such as 1h30m, or in days, months or years such as 7D
                  rule: self.matches('^([0-9]+[YMDd]|([0-9]+[hms])+)$') && self.matches('[1-9]')
              maxBytes:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  MaxBytes is the most that the bodies of those messages may take, such as 1Gi. A stream then drops its oldest.
                  It stands for x-max-length-bytes.
                maxLength: 64
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: maxBytes must be a number of bytes from 0 to 1Pi, such
                    as 500M or 1Gi; a small m would mean thousandths
                  rule: 'type(self) == int ? self >= 0 && self <= 1125899906842624
                    : self.matches(''^[0-9]+([.][0-9]+)?([KMGTP]i|[kMGTP]|[eE][0-9][0-9]?)?$'')
                    && !quantity(self).isGreaterThan(quantity(''1Pi'')) && (self ==
                    ''0'' || !quantity(self).isLessThan(quantity(''1'')))'
              maxLength:
                description: MaxLength is the most messages that may wait, ready or
                  delayed. See overflow for what happens then. It stands for x-max-length.
                format: int64
                minimum: 0
                type: integer
              maxPriority:
                description: MaxPriority makes a classic queue deliver by priority,
                  from 0 up to this. It cannot change in place. It stands for x-max-priority.
                format: int32
                maximum: 255
                minimum: 1
                type: integer
              messageTTL:
                description: |-
                  MessageTTL is how long a message may wait, such as 30m, before it expires and becomes a dead letter. With 0s it
                  expires unless a consumer takes it at once. It stands for x-message-ttl.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: messageTTL must be 0s, or from 1ms to 87600h (ten years)
                    in the units ms, s, m and h, such as 90s or 1h30m
                  rule: self.matches('^(0(ms|s|m|h))+$') || self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')
                    && duration(self) >= duration('1ms') && duration(self) <= duration('87600h')
              name:
                description: Name is the queue's name on the broker. It defaults to
                  metadata.name, and cannot change once applied.
                maxLength: 255
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: a name on the broker is at most 255 bytes of UTF-8; shorten
                    it
                  rule: size(bytes(self)) <= 255
              overflow:
                description: |-
                  Overflow is what a full queue does: drop-head, the default, makes its oldest message a dead letter, reject-publish
                  refuses the new one, and reject-publish-dlx also makes that a dead letter. It stands for x-overflow.
                enum:
                - drop-head
                - reject-publish
                - reject-publish-dlx
                type: string
              retry:
                description: |-
                  Retry says how often a message is delivered if it keeps coming back, and how long it waits in between. It comes
                  back when its consumer requeues it, is lost or times out.
                properties:
                  attempts:
                    description: |-
                      Attempts is how many deliveries a message gets in all. It then becomes a dead letter, or is parked if the queue has no
                      place for those. Without it a message gets 21. It stands for x-delivery-limit, which is one less. RabbitMQ can do this
                      only for a quorum queue that has a deadLetter.
                    format: int32
                    maximum: 1000000
                    minimum: 1
                    type: integer
                  delay:
                    description: |-
                      Delay is the wait before the second attempt, such as 1s. Each further wait is twice as long. Without it a message is ready
                      again at once. It stands for x-delayed-retry-min, with the type all and exponential backoff. RabbitMQ cannot do this.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: a duration must be from 1ms to 87600h (ten years) in
                        the units ms, s, m and h, such as 90s or 1h30m
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                        >= duration('1ms') && duration(self) <= duration('87600h')
                  maxDelay:
                    description: MaxDelay is the longest wait, such as 10m. Without
                      it the waits keep doubling. It stands for x-delayed-retry-max.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: a duration must be from 1ms to 87600h (ten years) in
                        the units ms, s, m and h, such as 90s or 1h30m
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                        >= duration('1ms') && duration(self) <= duration('87600h')
                type: object
                x-kubernetes-validations:
                - message: in a retry, set attempts, delay or both
                  rule: has(self.attempts) || has(self.delay)
                - fieldPath: .maxDelay
                  message: maxDelay needs a delay to start from
                  rule: '!has(self.maxDelay) || has(self.delay)'
                - fieldPath: .maxDelay
                  message: maxDelay must be at least as long as delay
                  rule: '!has(self.maxDelay) || !has(self.delay) || ![self.delay,
                    self.maxDelay].all(d, d.matches(''^([0-9]+([.][0-9]+)?(ms|s|m|h))+$''))
                    || duration(self.maxDelay) >= duration(self.delay)'
              singleActiveConsumer:
                description: |-
                  SingleActiveConsumer delivers to one consumer at a time, while the others stand by. It cannot change in place.
                  If true it stands for x-single-active-consumer, and if false for no argument.
                type: boolean
              suspend:
                description: |-
                  Suspend stops the operator from changing the broker for this resource. Status still reports what is there,
                  and deleting a suspended resource leaves its object on the broker.
                type: boolean
              type:
                description: Type is the kind of queue. A stream keeps its messages
                  when they are read. Without it the vhost's default applies. It cannot
                  change once applied.
                enum:
                - classic
                - quorum
                - stream
                type: string
              vhost:
                description: Vhost is the name of the virtual host on the broker.
                  Without it the namespace's own is used. It cannot change once applied.
                maxLength: 255
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: a name on the broker is at most 255 bytes of UTF-8; shorten
                    it
                  rule: size(bytes(self)) <= 255
            type: object
            x-kubernetes-validations:
            - message: a quorum queue is durable and never auto-deleted; remove durable
                and autoDelete, or use type classic
              rule: '!has(self.type) || self.type != ''quorum'' || (self.durable &&
                !(has(self.autoDelete) && self.autoDelete))'
            - fieldPath: .maxPriority
              message: a quorum queue has priorities of its own; remove maxPriority,
                or use type classic
              rule: '!has(self.type) || self.type != ''quorum'' || !has(self.maxPriority)'
            - message: a stream is durable and never auto-deleted; remove durable
                and autoDelete
              rule: '!has(self.type) || self.type != ''stream'' || (self.durable &&
                !(has(self.autoDelete) && self.autoDelete))'
            - message: a stream is limited by maxAge and maxBytes, and takes none
                of messageTTL, expires, maxLength, overflow, maxPriority, singleActiveConsumer,
                deadLetter and retry
              rule: '!has(self.type) || self.type != ''stream'' || !(has(self.messageTTL)
                || has(self.expires) || has(self.maxLength) || has(self.overflow)
                || has(self.maxPriority) || has(self.singleActiveConsumer) || has(self.deadLetter)
                || has(self.retry))'
            - fieldPath: .maxAge
              message: maxAge is for a stream; in another queue, use messageTTL
              rule: '!has(self.type) || self.type == ''stream'' || !has(self.maxAge)'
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
              consumers:
                description: Consumers is the number of consumers at the last refresh.
                format: int64
                type: integer
              deadLetterExchange:
                description: DeadLetterExchange is the exchange that gets the queue's
                  dead letters, by its spec or its policy.
                type: string
              deadLetterQueue:
                description: DeadLetterQueue is the queue that gets them, if they
                  go to one by its name.
                type: string
              delayed:
                description: Delayed is the number of messages that waited for their
                  delivery time or their next attempt at the last refresh. It is absent
                  on RabbitMQ.
                format: int64
                type: integer
              messages:
                description: Messages is the number of ready and unacknowledged messages
                  at the last refresh. Delayed ones are not among them.
                format: int64
                type: integer
              observedGeneration:
                default: -1
                description: ObservedGeneration is the metadata.generation that the
                  conditions describe, or -1 before the operator has seen the resource.
                format: int64
                type: integer
              parked:
                description: Parked is the number of messages from this queue that
                  were in the vhost's queue warren.parked at the last refresh. It
                  is absent on RabbitMQ.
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
              policy:
                description: Policy is the name on the broker of the policy that governed
                  the queue at the last refresh.
                type: string
              revoked:
                description: Revoked says that the object was removed because the
                  namespace lost its access. It returns, in the same vhost, when the
                  access does.
                type: boolean
              stream:
                description: Stream is the state of a stream at the last refresh.
                  It is absent on RabbitMQ.
                properties:
                  consumers:
                    description: Consumers has the named ones, running or not. Of
                      more than 50 it has those that are furthest behind.
                    items:
                      description: StreamConsumerStatus is the place that a stream
                        keeps for a name.
                      properties:
                        lag:
                          description: Lag is the number of messages from there on.
                          format: int64
                          type: integer
                        name:
                          description: Name is the consumer's x-stream-consumer-name.
                          type: string
                        offset:
                          description: Offset is where it resumes.
                          format: int64
                          type: integer
                        running:
                          description: Running is the number of consumers that give
                            the name now.
                          format: int64
                          type: integer
                      required:
                      - lag
                      - name
                      - offset
                      - running
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  firstOffset:
                    description: FirstOffset is that of the oldest message.
                    format: int64
                    type: integer
                  lag:
                    description: Lag is the greatest of the named consumers'. It is
                      absent if there are none.
                    format: int64
                    type: integer
                  nextOffset:
                    description: NextOffset is the one that the next message gets.
                    format: int64
                    type: integer
                required:
                - firstOffset
                - nextOffset
                type: object
              vhost:
                description: 'Vhost is the resource''s virtual host: the one in which
                  it was applied, else spec.vhost, else its namespace''s own.'
                maxLength: 255
                type: string
            type: object
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.name
          message: names that start with amq. are reserved for the broker; choose
            another
          rule: '!(has(self.spec.name) ? self.spec.name : self.metadata.name).startsWith(''amq.'')'
        - fieldPath: .spec.name
          message: name cannot change once applied; create another Queue and delete
            this one
          rule: '!has(oldSelf.status) || !has(oldSelf.status.applied) || (has(self.spec.name)
            ? self.spec.name : self.metadata.name) == (has(oldSelf.spec.name) ? oldSelf.spec.name
            : oldSelf.metadata.name)'
        - fieldPath: .spec.vhost
          message: vhost cannot change once applied; create another Queue and delete
            this one
          rule: '!has(oldSelf.status) || !has(oldSelf.status.applied) || !has(self.spec.vhost)
            || has(oldSelf.spec.vhost) && self.spec.vhost == oldSelf.spec.vhost ||
            self.spec.vhost == (has(oldSelf.status.vhost) ? oldSelf.status.vhost :
            has(oldSelf.spec.vhost) ? oldSelf.spec.vhost : ''/'')'
        - fieldPath: .spec.type
          message: type cannot change once applied; create another Queue and delete
            this one
          rule: '!has(oldSelf.status) || !has(oldSelf.status.applied) || (has(self.spec.type)
            ? self.spec.type : ''-'') == (has(oldSelf.spec.type) ? oldSelf.spec.type
            : ''-'')'
        - fieldPath: .spec.brokerRef
          message: brokerRef cannot change once applied; create another Queue and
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
