package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// ExchangeSpec describes an exchange.
type ExchangeSpec struct {
	Target `json:",inline"`

	// Name is the exchange's name on the broker. It defaults to metadata.name, and cannot change once applied.
	// +optional
	Name Name `json:"name,omitempty"`

	// Vhost is the name of the virtual host on the broker. Without it the namespace's own is used. It cannot change once applied.
	// +optional
	Vhost Name `json:"vhost,omitempty"`

	// Type is how the exchange routes: direct by equal key, fanout to every binding, topic by pattern, headers by
	// message headers. Three types pick one binding: x-consistent-hash by the key's hash and the bindings' weights,
	// x-modulus-hash by the key's hash alone, and x-local-random by chance. An x-delayed-message exchange holds each
	// message back by its header x-delay, and routes as the type in its argument x-delayed-type. An x-message-deduplication
	// exchange is a fanout that passes on only the first message with each x-deduplication-header, and needs the argument
	// x-cache-size. RabbitMQ needs a plugin for most types that start with x-. The type cannot change once applied.
	// +kubebuilder:validation:Enum=direct;fanout;topic;headers;x-consistent-hash;x-modulus-hash;x-local-random;x-delayed-message;x-message-deduplication
	// +kubebuilder:default=direct
	// +optional
	Type string `json:"type,omitempty"`

	// Durable makes the exchange outlive a restart of the broker.
	// +kubebuilder:default=true
	// +optional
	Durable *bool `json:"durable,omitempty"`

	// AutoDelete makes the broker remove the exchange when its last binding goes. The operator then makes it again.
	// +optional
	AutoDelete bool `json:"autoDelete,omitempty"`

	// Internal refuses publishes from clients, so that only other exchanges feed this one.
	// +optional
	Internal bool `json:"internal,omitempty"`

	// Arguments are the exchange's optional arguments, such as alternate-exchange.
	// Whole numbers become 64-bit integers; lists and maps nest.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	Arguments *runtime.RawExtension `json:"arguments,omitempty"`

	// ExportTo names the namespaces whose Bindings may bind their queues to this exchange with a sourceRef, or is ["*"] for all
	// that the Broker admits. Taking a namespace out unbinds its queues, and deletes no message.
	// +kubebuilder:validation:MaxItems=1000
	// +optional
	ExportTo []NamespaceName `json:"exportTo,omitempty"`

	// DeletionPolicy says whether deleting this resource deletes the exchange or retains it on the broker.
	// +kubebuilder:default=delete
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
}

// ExchangeStatus is the state of an exchange.
type ExchangeStatus struct {
	ObjectStatus `json:",inline"`

	// ImportedBy names the namespaces that have a queue bound to this exchange with a sourceRef.
	// +optional
	ImportedBy []string `json:"importedBy,omitempty"`

	// Unroutable is the number of messages that were published to it and reached no queue, in the ten minutes before the
	// last refresh. It is absent on RabbitMQ.
	// +optional
	Unroutable *int64 `json:"unroutable,omitempty"`
}

// Exchange routes the messages published to it along its bindings.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=warren,shortName=wex
// +kubebuilder:printcolumn:name="Vhost",type=string,JSONPath=`.status.vhost`
// +kubebuilder:printcolumn:name="Type",type=string,JSONPath=`.spec.type`
// +kubebuilder:printcolumn:name="Unroutable",type=integer,JSONPath=`.status.unroutable`
// +kubebuilder:printcolumn:name="Imported-By",type=string,JSONPath=`.status.importedBy`,priority=1
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="!(has(self.spec.name) ? self.spec.name : self.metadata.name).startsWith('amq.') || (has(self.spec.name) ? self.spec.name : self.metadata.name) in ['amq.direct', 'amq.fanout', 'amq.topic', 'amq.headers', 'amq.match']",message="names that start with amq. are reserved for the broker; choose another",fieldPath=".spec.name"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || (has(self.spec.name) ? self.spec.name : self.metadata.name) == (has(oldSelf.spec.name) ? oldSelf.spec.name : oldSelf.metadata.name)",message="name cannot change once applied; create another Exchange and delete this one",fieldPath=".spec.name"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || !has(self.spec.vhost) || has(oldSelf.spec.vhost) && self.spec.vhost == oldSelf.spec.vhost || self.spec.vhost == (has(oldSelf.status.vhost) ? oldSelf.status.vhost : has(oldSelf.spec.vhost) ? oldSelf.spec.vhost : '/')",message="vhost cannot change once applied; create another Exchange and delete this one",fieldPath=".spec.vhost"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || self.spec.type == oldSelf.spec.type",message="type cannot change once applied; create another Exchange and delete this one",fieldPath=".spec.type"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || (has(self.spec.brokerRef) ? self.spec.brokerRef.name == oldSelf.status.applied.broker.name && (has(self.spec.brokerRef.__namespace__) ? self.spec.brokerRef.__namespace__ == oldSelf.status.applied.broker.__namespace__ : has(oldSelf.spec.brokerRef) && !has(oldSelf.spec.brokerRef.__namespace__)) : !has(oldSelf.spec.brokerRef))",message="brokerRef cannot change once applied; create another Exchange and delete this one",fieldPath=".spec.brokerRef"
type Exchange struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what is asked for.
	// +kubebuilder:default={}
	// +optional
	Spec ExchangeSpec `json:"spec"`

	// Status is what the operator last saw.
	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status ExchangeStatus `json:"status,omitzero"`
}

// ExchangeList is a list of Exchange resources.
// +kubebuilder:object:root=true
type ExchangeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Exchange `json:"items"`
}

// GetTarget implements Resource.
func (e *Exchange) GetTarget() Target { return e.Spec.Target }

// GetVhost implements Resource.
func (e *Exchange) GetVhost() string { return string(e.Spec.Vhost) }

// GetObjectStatus implements Resource.
func (e *Exchange) GetObjectStatus() *ObjectStatus { return &e.Status.ObjectStatus }

// GetDeletionPolicy returns what becomes of the exchange when the resource is deleted.
func (e *Exchange) GetDeletionPolicy() DeletionPolicy { return e.Spec.DeletionPolicy }

func init() { kinds = append(kinds, &Exchange{}, &ExchangeList{}) }
