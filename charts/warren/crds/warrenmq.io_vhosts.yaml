---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: vhosts.warrenmq.io
spec:
  group: warrenmq.io
  names:
    categories:
    - warren
    kind: Vhost
    listKind: VhostList
    plural: vhosts
    shortNames:
    - wvh
    singular: vhost
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.vhost
      name: Vhost
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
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
        description: 'Vhost is a virtual host: a separate set of exchanges, queues,
          bindings and policies, owned by this namespace.'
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
              allowedNamespaces:
                description: |-
                  AllowedNamespaces selects the namespaces, besides its own, whose resources may use this vhost.
                  Absent admits no other, and {} admits all that the Broker admits.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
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
              defaultQueueType:
                description: DefaultQueueType is the type of queues that are declared
                  without one. Without it the broker's setting is left as it is.
                enum:
                - classic
                - quorum
                - stream
                type: string
              deletionPolicy:
                default: delete
                description: |-
                  DeletionPolicy says whether deleting this resource deletes the vhost or retains it on the broker. A retained vhost
                  stays this namespace's. The vhost ns.NAMESPACE is always retained.
                enum:
                - delete
                - retain
                type: string
              limits:
                description: Limits caps what the vhost may hold. The Broker's namespaceLimits
                  hold wherever they are lower.
                properties:
                  bytes:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      Bytes is the most that the vhost's messages may take, such as 1Gi. Past it, its publishers wait until consumers have
                      made room. Absent or -1 is no limit. RabbitMQ has no such limit.
                    maxLength: 64
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]{1,2}))?$
                    x-kubernetes-int-or-string: true
                  connections:
                    description: Connections is the most client connections that the
                      vhost accepts. Absent or -1 is no limit.
                    format: int32
                    maximum: 2147483647
                    minimum: -1
                    type: integer
                  queues:
                    description: Queues is the most queues that the vhost may have.
                      Absent or -1 is no limit.
                    format: int32
                    maximum: 2147483647
                    minimum: -1
                    type: integer
                type: object
              name:
                description: |-
                  Name is the vhost's name on the broker. It defaults to metadata.name, and cannot change once applied.
                  With ns.NAMESPACE it tunes and shares the namespace's own vhost. No other name may start with ns.
                maxLength: 255
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: a name on the broker is at most 255 bytes of UTF-8; shorten
                    it
                  rule: size(bytes(self)) <= 255
              suspend:
                description: |-
                  Suspend stops the operator from changing the broker for this resource. Status still reports what is there,
                  and deleting a suspended resource leaves its object on the broker.
                type: boolean
              tags:
                description: Tags are labels for people and tools. The broker gives
                  them no meaning.
                items:
                  description: 'Tag is a label on a user or a vhost: up to 64 characters,
                    with no comma or space.'
                  maxLength: 64
                  pattern: ^[^,\s]+$
                  type: string
                maxItems: 32
                type: array
              tracing:
                description: |-
                  Tracing copies each message that is published or delivered here to the exchange amq.rabbitmq.trace, for anyone who may
                  read that. Without it the broker's setting is left as it is, but removing tracing: true turns it off.
                type: boolean
            type: object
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
              revoked:
                description: Revoked says that the object was removed because the
                  namespace lost its access. It returns, in the same vhost, when the
                  access does.
                type: boolean
              vhost:
                description: 'Vhost is the resource''s virtual host: the one in which
                  it was applied, else spec.vhost, else its namespace''s own.'
                maxLength: 255
                type: string
            type: object
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.name
          message: name cannot change once applied; create another Vhost and delete
            this one
          rule: '!has(oldSelf.status) || !has(oldSelf.status.applied) || (has(self.spec.name)
            ? self.spec.name : self.metadata.name) == (has(oldSelf.spec.name) ? oldSelf.spec.name
            : oldSelf.metadata.name)'
        - fieldPath: .spec.brokerRef
          message: brokerRef cannot change once applied; create another Vhost and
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
