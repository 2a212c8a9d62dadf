---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: policies.warrenmq.io
spec:
  group: warrenmq.io
  names:
    categories:
    - warren
    kind: Policy
    listKind: PolicyList
    plural: policies
    shortNames:
    - wpol
    singular: policy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.vhost
      name: Vhost
      type: string
    - jsonPath: .spec.pattern
      name: Pattern
      type: string
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .status.queues
      name: Queues
      type: integer
    - jsonPath: .status.exchanges
      name: Exchanges
      type: integer
    - jsonPath: .status.passedOver
      name: Passed-Over
      type: integer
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
        description: Policy gives settings to every queue or exchange whose name matches
          a pattern.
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
              applyTo:
                default: all
                description: ApplyTo is the kind of object that the policy governs.
                enum:
                - all
                - queues
                - classic_queues
                - quorum_queues
                - streams
                - exchanges
                type: string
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
              definition:
                description: Definition holds the settings, named like arguments without
                  the x-, such as message-ttl or max-length.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              name:
                description: Name is the policy's name on the broker. It defaults
                  to metadata.name, and cannot change once applied.
                maxLength: 255
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: a name on the broker is at most 255 bytes of UTF-8; shorten
                    it
                  rule: size(bytes(self)) <= 255
              pattern:
                description: Pattern is a regular expression over the names of the
                  queues and exchanges that the policy governs.
                maxLength: 4096
                type: string
              priority:
                description: 'Priority decides between policies that match one object:
                  only the highest applies.'
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              suspend:
                description: |-
                  Suspend stops the operator from changing the broker for this resource. Status still reports what is there,
                  and deleting a suspended resource leaves its object on the broker.
                type: boolean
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
            required:
            - definition
            - pattern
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
              exchanges:
                description: Exchanges is the number of exchanges that it governed,
                  the broker's own among them.
                format: int64
                type: integer
              observedGeneration:
                default: -1
                description: ObservedGeneration is the metadata.generation that the
                  conditions describe, or -1 before the operator has seen the resource.
                format: int64
                type: integer
              passedOver:
                description: |-
                  PassedOver is the number of queues that it matched and could not govern, because their type does not take one of its keys.
                  The message of Ready names the key. It is absent if the pattern is too slow to try.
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
              queues:
                description: Queues is the number of queues that the policy governed
                  at the last refresh. A queue goes to the highest priority that fits
                  it.
                format: int64
                type: integer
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
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.name
          message: name cannot change once applied; create another Policy and delete
            this one
          rule: '!has(oldSelf.status) || !has(oldSelf.status.applied) || (has(self.spec.name)
            ? self.spec.name : self.metadata.name) == (has(oldSelf.spec.name) ? oldSelf.spec.name
            : oldSelf.metadata.name)'
        - fieldPath: .spec.vhost
          message: vhost cannot change once applied; create another Policy and delete
            this one
          rule: '!has(oldSelf.status) || !has(oldSelf.status.applied) || !has(self.spec.vhost)
            || has(oldSelf.spec.vhost) && self.spec.vhost == oldSelf.spec.vhost ||
            self.spec.vhost == (has(oldSelf.status.vhost) ? oldSelf.status.vhost :
            has(oldSelf.spec.vhost) ? oldSelf.spec.vhost : ''/'')'
        - fieldPath: .spec.brokerRef
          message: brokerRef cannot change once applied; create another Policy and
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
