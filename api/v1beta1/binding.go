package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// BindingSpec describes a binding. Its ends, key and arguments may be edited: the new binding replaces the old one.
// +kubebuilder:validation:XValidation:rule="has(self.sourceRef) || has(self.source) && size(self.source) > 0 && self.source != 'amq.default'",message="set source or sourceRef; the default exchange takes no bindings, because it already reaches every queue by name",fieldPath=".source"
// +kubebuilder:validation:XValidation:rule="!has(self.sourceRef) || !has(self.source)",message="set only one of source and sourceRef",fieldPath=".sourceRef"
// +kubebuilder:validation:XValidation:rule="!has(self.sourceRef) || self.destinationType == 'queue'",message="with a sourceRef the destination is a queue",fieldPath=".destinationType"
// +kubebuilder:validation:XValidation:rule="self.destinationType != 'exchange' || self.destination != 'amq.default'",message="the default exchange takes no bindings; name another exchange",fieldPath=".destination"
type BindingSpec struct {
	Target `json:",inline"`

	// Vhost is the name of the virtual host on the broker. Without it the namespace's own is used. It cannot change once applied.
	// +optional
	Vhost Name `json:"vhost,omitempty"`

	// Source is the name on the broker of the exchange that messages come from. It needs no Exchange resource.
	// +kubebuilder:validation:MaxLength=255
	// +kubebuilder:validation:XValidation:rule="size(bytes(self)) <= 255",message="a name on the broker is at most 255 bytes of UTF-8; shorten it"
	// +optional
	Source string `json:"source,omitempty"`

	// SourceRef names an Exchange resource on the same Broker, in place of source. One in another namespace must name this
	// one in its exportTo. The broker then routes from that vhost to this one. RabbitMQ cannot.
	// +optional
	SourceRef *ExchangeReference `json:"sourceRef,omitempty"`

	// Destination is the name on the broker of the queue or exchange that messages go to. It needs no resource either.
	Destination Name `json:"destination"`

	// DestinationType says whether the destination is a queue or an exchange.
	// +kubebuilder:validation:Enum=queue;exchange
	// +kubebuilder:default=queue
	// +optional
	DestinationType string `json:"destinationType,omitempty"`

	// RoutingKey is the key that a direct exchange compares, or the pattern that a topic exchange matches,
	// where * stands for one word and # for any number.
	// +kubebuilder:validation:MaxLength=255
	// +kubebuilder:validation:XValidation:rule="size(bytes(self)) <= 255",message="a routing key is at most 255 bytes of UTF-8; shorten it"
	// +optional
	RoutingKey string `json:"routingKey,omitempty"`

	// Arguments are the headers that a headers exchange compares, with x-match saying whether all or any must be equal.
	// Whole numbers become 64-bit integers; lists and maps nest.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	Arguments *runtime.RawExtension `json:"arguments,omitempty"`

	// DeletionPolicy says whether deleting this resource deletes the binding or retains it on the broker.
	// +kubebuilder:default=delete
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
}

// ExchangeReference names an Exchange.
type ExchangeReference struct {
	// Name is the Exchange's metadata.name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`

	// Namespace is the Exchange's namespace. It defaults to that of the Binding.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +optional
	Namespace string `json:"namespace,omitempty"`
}

// Binding leads messages from an exchange to a queue or to another exchange.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=warren,shortName=wbind
// +kubebuilder:printcolumn:name="Vhost",type=string,JSONPath=`.status.vhost`
// +kubebuilder:printcolumn:name="Source",type=string,JSONPath=`.spec.source`
// +kubebuilder:printcolumn:name="Source-Ref",type=string,JSONPath=`.spec.sourceRef`,priority=1
// +kubebuilder:printcolumn:name="Destination",type=string,JSONPath=`.spec.destination`
// +kubebuilder:printcolumn:name="Key",type=string,JSONPath=`.spec.routingKey`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || !has(self.spec.vhost) || has(oldSelf.spec.vhost) && self.spec.vhost == oldSelf.spec.vhost || self.spec.vhost == (has(oldSelf.status.vhost) ? oldSelf.status.vhost : has(oldSelf.spec.vhost) ? oldSelf.spec.vhost : '/')",message="vhost cannot change once applied; create another Binding and delete this one",fieldPath=".spec.vhost"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || (has(self.spec.brokerRef) ? self.spec.brokerRef.name == oldSelf.status.applied.broker.name && (has(self.spec.brokerRef.__namespace__) ? self.spec.brokerRef.__namespace__ == oldSelf.status.applied.broker.__namespace__ : has(oldSelf.spec.brokerRef) && !has(oldSelf.spec.brokerRef.__namespace__)) : !has(oldSelf.spec.brokerRef))",message="brokerRef cannot change once applied; create another Binding and delete this one",fieldPath=".spec.brokerRef"
type Binding struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what is asked for.
	Spec BindingSpec `json:"spec"`

	// Status is what the operator last saw.
	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status ObjectStatus `json:"status,omitzero"`
}

// BindingList is a list of Binding resources.
// +kubebuilder:object:root=true
type BindingList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Binding `json:"items"`
}

// GetTarget implements Resource.
func (b *Binding) GetTarget() Target { return b.Spec.Target }

// GetVhost implements Resource.
func (b *Binding) GetVhost() string { return string(b.Spec.Vhost) }

// GetObjectStatus implements Resource.
func (b *Binding) GetObjectStatus() *ObjectStatus { return &b.Status }

// GetDeletionPolicy returns what becomes of the binding when the resource is deleted.
func (b *Binding) GetDeletionPolicy() DeletionPolicy { return b.Spec.DeletionPolicy }

func init() { kinds = append(kinds, &Binding{}, &BindingList{}) }
