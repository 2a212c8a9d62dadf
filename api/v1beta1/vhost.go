package v1beta1

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// VhostSpec describes a virtual host.
type VhostSpec struct {
	Target `json:",inline"`

	// Name is the vhost's name on the broker. It defaults to metadata.name, and cannot change once applied.
	// With ns.NAMESPACE it tunes and shares the namespace's own vhost. No other name may start with ns.
	// +optional
	Name Name `json:"name,omitempty"`

	// DefaultQueueType is the type of queues that are declared without one. Without it the broker's setting is left as it is.
	// +optional
	DefaultQueueType QueueType `json:"defaultQueueType,omitempty"`

	// Tracing copies each message that is published or delivered here to the exchange amq.rabbitmq.trace, for anyone who may
	// read that. Without it the broker's setting is left as it is, but removing tracing: true turns it off.
	// +optional
	Tracing *bool `json:"tracing,omitempty"`

	// Tags are labels for people and tools. The broker gives them no meaning.
	// +kubebuilder:validation:MaxItems=32
	// +optional
	Tags []Tag `json:"tags,omitempty"`

	// Limits caps what the vhost may hold. The Broker's namespaceLimits hold wherever they are lower.
	// +optional
	Limits *VhostLimits `json:"limits,omitempty"`

	// AllowedNamespaces selects the namespaces, besides its own, whose resources may use this vhost.
	// Absent admits no other, and {} admits all that the Broker admits.
	// +optional
	AllowedNamespaces *metav1.LabelSelector `json:"allowedNamespaces,omitempty"`

	// DeletionPolicy says whether deleting this resource deletes the vhost or retains it on the broker. A retained vhost
	// stays this namespace's. The vhost ns.NAMESPACE is always retained.
	// +kubebuilder:default=delete
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
}

// VhostLimits caps what a vhost may hold.
type VhostLimits struct {
	// Connections is the most client connections that the vhost accepts. Absent or -1 is no limit.
	// +kubebuilder:validation:Minimum=-1
	// +optional
	Connections *int32 `json:"connections,omitempty"`

	// Queues is the most queues that the vhost may have. Absent or -1 is no limit.
	// +kubebuilder:validation:Minimum=-1
	// +optional
	Queues *int32 `json:"queues,omitempty"`

	// Bytes is the most that the vhost's messages may take, such as 1Gi. Past it, its publishers wait until consumers have
	// made room. Absent or -1 is no limit. RabbitMQ has no such limit.
	// +optional
	Bytes *resource.Quantity `json:"bytes,omitempty"`
}

// Vhost is a virtual host: a separate set of exchanges, queues, bindings and policies, owned by this namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=warren,shortName=wvh
// +kubebuilder:printcolumn:name="Vhost",type=string,JSONPath=`.status.vhost`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || (has(self.spec.name) ? self.spec.name : self.metadata.name) == (has(oldSelf.spec.name) ? oldSelf.spec.name : oldSelf.metadata.name)",message="name cannot change once applied; create another Vhost and delete this one",fieldPath=".spec.name"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || (has(self.spec.brokerRef) ? self.spec.brokerRef.name == oldSelf.status.applied.broker.name && (has(self.spec.brokerRef.__namespace__) ? self.spec.brokerRef.__namespace__ == oldSelf.status.applied.broker.__namespace__ : has(oldSelf.spec.brokerRef) && !has(oldSelf.spec.brokerRef.__namespace__)) : !has(oldSelf.spec.brokerRef))",message="brokerRef cannot change once applied; create another Vhost and delete this one",fieldPath=".spec.brokerRef"
type Vhost struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what is asked for.
	// +kubebuilder:default={}
	// +optional
	Spec VhostSpec `json:"spec"`

	// Status is what the operator last saw.
	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status ObjectStatus `json:"status,omitzero"`
}

// VhostList is a list of Vhost resources.
// +kubebuilder:object:root=true
type VhostList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Vhost `json:"items"`
}

// GetTarget implements Resource.
func (v *Vhost) GetTarget() Target { return v.Spec.Target }

// GetVhost implements Resource.
func (v *Vhost) GetVhost() string { return cmp.Or(string(v.Spec.Name), v.Name) }

// GetObjectStatus implements Resource.
func (v *Vhost) GetObjectStatus() *ObjectStatus { return &v.Status }

// GetDeletionPolicy returns what becomes of the vhost when the resource is deleted.
func (v *Vhost) GetDeletionPolicy() DeletionPolicy { return v.Spec.DeletionPolicy }

func init() { kinds = append(kinds, &Vhost{}, &VhostList{}) }
