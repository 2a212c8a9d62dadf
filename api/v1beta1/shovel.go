package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// ShovelCompleted is the state of a Shovel that has moved what srcDeleteAfter asks for.
const ShovelCompleted = "completed"

// ShovelSpec describes a shovel.
// +kubebuilder:validation:XValidation:rule="[has(self.srcQueue), has(self.srcExchange), has(self.srcAddress)].exists_one(given, given)",message="give exactly one of srcQueue, srcExchange and srcAddress"
// +kubebuilder:validation:XValidation:rule="[has(self.destQueue), has(self.destExchange), has(self.destAddress)].filter(given, given).size() <= 1",message="give at most one of destQueue, destExchange and destAddress"
// +kubebuilder:validation:XValidation:rule="!has(self.srcExchangeKey) || has(self.srcExchange)",message="srcExchangeKey needs srcExchange",fieldPath=".srcExchangeKey"
// +kubebuilder:validation:XValidation:rule="!has(self.destExchangeKey) || !has(self.destQueue)",message="destExchangeKey cannot stand beside destQueue",fieldPath=".destExchangeKey"
type ShovelSpec struct {
	Target `json:",inline"`

	// Name is the shovel's name on the broker. It defaults to metadata.name, and cannot change once applied.
	// +optional
	Name Name `json:"name,omitempty"`

	// Vhost is the name of the virtual host on the broker. Without it the namespace's own is used.
	// It cannot change once applied.
	// +optional
	Vhost Name `json:"vhost,omitempty"`

	// URISecret names a Secret with the keys srcUri and destUri. Each has an AMQP URI, or several with commas between
	// them, and amqp:///VHOST is a vhost of this broker. Without the Secret, both ends are in the Shovel's vhost.
	// Only the Broker's own namespace may name any other. On Warren, srcCacert and destCacert may have the authority of an
	// amqps address, in PEM.
	// +optional
	URISecret *LocalReference `json:"uriSecret,omitempty"`

	ShovelSettings `json:",inline"`

	// DeletionPolicy is retain to leave the shovel running on the broker when this resource is deleted.
	// +kubebuilder:default=delete
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
}

// ShovelSettings are the keys of a shovel's definition, each in camel case.
type ShovelSettings struct {
	// SrcQueue is the queue whose messages are moved. The shovel declares it if it is missing.
	// +optional
	SrcQueue Name `json:"srcQueue,omitempty"`

	// SrcQueueArgs are the arguments with which a missing srcQueue is declared.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	SrcQueueArgs *runtime.RawExtension `json:"srcQueueArgs,omitempty"`

	// SrcPredeclared makes the shovel fail while srcQueue is missing, and never declare it.
	// +optional
	SrcPredeclared bool `json:"srcPredeclared,omitempty"`

	// SrcExchange is an exchange whose messages are copied, through a temporary queue. What is published while the
	// shovel does not run is missed, so prefer a srcQueue with a Binding.
	// +optional
	SrcExchange Name `json:"srcExchange,omitempty"`

	// SrcExchangeKey is the key with which the temporary queue is bound to srcExchange.
	// +kubebuilder:validation:MaxLength=255
	// +optional
	SrcExchangeKey string `json:"srcExchangeKey,omitempty"`

	// SrcConsumerArgs are the arguments of the shovel's consumer, such as x-priority.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	SrcConsumerArgs *runtime.RawExtension `json:"srcConsumerArgs,omitempty"`

	// SrcPrefetchCount is how many messages may be on their way at once. The broker's default is 1000.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=65535
	// +optional
	SrcPrefetchCount *int32 `json:"srcPrefetchCount,omitempty"`

	// SrcDeleteAfter ends the shovel: queue-length after the messages that were waiting when it started, or a number in
	// quotes after that many. The Shovel is then completed, and runs again only if its settings are edited. The default is never.
	// +optional
	SrcDeleteAfter DeleteAfter `json:"srcDeleteAfter,omitempty"`

	// DestQueue is the queue to which messages go. The shovel declares it if it is missing.
	// With neither this nor destExchange, a message goes to the exchange to which it was first published.
	// +optional
	DestQueue Name `json:"destQueue,omitempty"`

	// DestQueueArgs are the arguments with which a missing destQueue is declared.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	DestQueueArgs *runtime.RawExtension `json:"destQueueArgs,omitempty"`

	// DestPredeclared makes the shovel fail while destQueue is missing, and never declare it.
	// +optional
	DestPredeclared bool `json:"destPredeclared,omitempty"`

	// DestExchange is the exchange to which messages go. An empty one is the default exchange.
	// +kubebuilder:validation:MaxLength=255
	// +optional
	DestExchange *string `json:"destExchange,omitempty"`

	// DestExchangeKey replaces each message's routing key.
	// +kubebuilder:validation:MaxLength=255
	// +optional
	DestExchangeKey *string `json:"destExchangeKey,omitempty"`

	// DestPublishProperties replace properties of each message, such as delivery_mode.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	DestPublishProperties *runtime.RawExtension `json:"destPublishProperties,omitempty"`

	// DestAddForwardHeaders adds the header x-shovelled, which says where a message came from.
	// +optional
	DestAddForwardHeaders bool `json:"destAddForwardHeaders,omitempty"`

	// DestAddTimestampHeader adds the header x-shovelled-timestamp, in seconds since 1970.
	// +optional
	DestAddTimestampHeader bool `json:"destAddTimestampHeader,omitempty"`

	// AckMode is when a message is removed from the source. With on-confirm that is once the destination has
	// confirmed it. With on-publish or no-ack, a failure on RabbitMQ can lose messages.
	// +kubebuilder:validation:Enum=on-confirm;on-publish;no-ack
	// +kubebuilder:default=on-confirm
	// +optional
	AckMode string `json:"ackMode,omitempty"`

	// ReconnectDelay is how many seconds pass before a shovel that has failed is tried again. With 0 it is not.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=86400
	// +optional
	ReconnectDelay *int32 `json:"reconnectDelay,omitempty"`

	// SrcProtocol is amqp091 by default. Only a shovel that runs on RabbitMQ can have amqp10.
	// +optional
	SrcProtocol ShovelProtocol `json:"srcProtocol,omitempty"`

	// SrcAddress is the source, with srcProtocol amqp10.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	SrcAddress string `json:"srcAddress,omitempty"`

	// DestProtocol is like srcProtocol.
	// +optional
	DestProtocol ShovelProtocol `json:"destProtocol,omitempty"`

	// DestAddress is the destination, with destProtocol amqp10.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	DestAddress string `json:"destAddress,omitempty"`

	// DestProperties are set on each message, with destProtocol amqp10.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	DestProperties *runtime.RawExtension `json:"destProperties,omitempty"`

	// DestApplicationProperties are set on each message, with destProtocol amqp10.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	DestApplicationProperties *runtime.RawExtension `json:"destApplicationProperties,omitempty"`

	// DestMessageAnnotations are set on each message, with destProtocol amqp10.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	DestMessageAnnotations *runtime.RawExtension `json:"destMessageAnnotations,omitempty"`

	// PrefetchCount is an older name of srcPrefetchCount, which wins if both are given.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=65535
	// +optional
	PrefetchCount *int32 `json:"prefetchCount,omitempty"`

	// DeleteAfter is an older name of srcDeleteAfter, which wins if both are given.
	// +optional
	DeleteAfter DeleteAfter `json:"deleteAfter,omitempty"`

	// AddForwardHeaders is an older name of destAddForwardHeaders.
	// +optional
	AddForwardHeaders bool `json:"addForwardHeaders,omitempty"`
}

// DeleteAfter is never, queue-length or a number of messages.
// +kubebuilder:validation:MaxLength=15
// +kubebuilder:validation:Pattern=`^(never|queue-length|[0-9]+)$`
type DeleteAfter string

// ShovelProtocol is what a shovel speaks to one of its ends.
// +kubebuilder:validation:Enum=amqp091;amqp10
type ShovelProtocol string

// ShovelStatus is the state of a shovel.
type ShovelStatus struct {
	ObjectStatus `json:",inline"`

	// State is starting, running, terminated (it has failed) or completed. It is absent while it is not known.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	State string `json:"state,omitempty"`

	// Reason is why it is terminated or held up, in the broker's words.
	// +kubebuilder:validation:MaxLength=1000
	// +optional
	Reason string `json:"reason,omitempty"`

	// Rate is how many messages it moved each second at the last refresh, rounded up.
	// +optional
	Rate *int64 `json:"rate,omitempty"`

	// Forwarded is how many messages it had moved at the last refresh, since it last started.
	// +optional
	Forwarded *int64 `json:"forwarded,omitempty"`

	// CompletedGeneration is the metadata.generation that has run to its end, and is not run again.
	// +optional
	CompletedGeneration int64 `json:"completedGeneration,omitempty"`

	// URISecretVersion is the resourceVersion of the uriSecret that was last applied.
	// +kubebuilder:validation:MaxLength=255
	// +optional
	URISecretVersion string `json:"uriSecretVersion,omitempty"`
}

// Shovel moves messages from a queue to another queue or an exchange, in its vhost or between two brokers.
// It is Ready only while it runs.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=warren,shortName=wsh
// +kubebuilder:printcolumn:name="Vhost",type=string,JSONPath=`.status.vhost`
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name="Rate",type=integer,JSONPath=`.status.rate`
// +kubebuilder:printcolumn:name="Forwarded",type=integer,JSONPath=`.status.forwarded`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[0].reason`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[0].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || (has(self.spec.name) ? self.spec.name : self.metadata.name) == (has(oldSelf.spec.name) ? oldSelf.spec.name : oldSelf.metadata.name)",message="name cannot change once applied; create another Shovel and delete this one",fieldPath=".spec.name"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || !has(self.spec.vhost) || has(oldSelf.spec.vhost) && self.spec.vhost == oldSelf.spec.vhost || self.spec.vhost == (has(oldSelf.status.vhost) ? oldSelf.status.vhost : has(oldSelf.spec.vhost) ? oldSelf.spec.vhost : '/')",message="vhost cannot change once applied; create another Shovel and delete this one",fieldPath=".spec.vhost"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || (has(self.spec.brokerRef) ? self.spec.brokerRef.name == oldSelf.status.applied.broker.name && (has(self.spec.brokerRef.__namespace__) ? self.spec.brokerRef.__namespace__ == oldSelf.status.applied.broker.__namespace__ : has(oldSelf.spec.brokerRef) && !has(oldSelf.spec.brokerRef.__namespace__)) : !has(oldSelf.spec.brokerRef))",message="brokerRef cannot change once applied; create another Shovel and delete this one",fieldPath=".spec.brokerRef"
type Shovel struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what is asked for.
	Spec ShovelSpec `json:"spec"`

	// Status is what the operator last saw.
	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status ShovelStatus `json:"status,omitzero"`
}

// ShovelList is a list of Shovel resources.
// +kubebuilder:object:root=true
type ShovelList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Shovel `json:"items"`
}

// GetTarget implements Resource.
func (s *Shovel) GetTarget() Target { return s.Spec.Target }

// GetVhost implements Resource.
func (s *Shovel) GetVhost() string { return string(s.Spec.Vhost) }

// GetObjectStatus implements Resource.
func (s *Shovel) GetObjectStatus() *ObjectStatus { return &s.Status.ObjectStatus }

// GetDeletionPolicy returns spec.deletionPolicy.
func (s *Shovel) GetDeletionPolicy() DeletionPolicy { return s.Spec.DeletionPolicy }

func init() { kinds = append(kinds, &Shovel{}, &ShovelList{}) }
