package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// PolicySpec describes a policy.
type PolicySpec struct {
	Target `json:",inline"`

	// Name is the policy's name on the broker. It defaults to metadata.name, and cannot change once applied.
	// +optional
	Name Name `json:"name,omitempty"`

	// Vhost is the name of the virtual host on the broker. Without it the namespace's own is used. It cannot change once applied.
	// +optional
	Vhost Name `json:"vhost,omitempty"`

	// Pattern is a regular expression over the names of the queues and exchanges that the policy governs.
	// +kubebuilder:validation:MaxLength=4096
	Pattern string `json:"pattern"`

	// ApplyTo is the kind of object that the policy governs.
	// +kubebuilder:validation:Enum=all;queues;classic_queues;quorum_queues;streams;exchanges
	// +kubebuilder:default=all
	// +optional
	ApplyTo string `json:"applyTo,omitempty"`

	// Priority decides between policies that match one object: only the highest applies.
	// +optional
	Priority int32 `json:"priority,omitempty"`

	// Definition holds the settings, named like arguments without the x-, such as message-ttl or max-length.
	// +kubebuilder:pruning:PreserveUnknownFields
	Definition runtime.RawExtension `json:"definition"`
}

// PolicyStatus is the state of a policy.
type PolicyStatus struct {
	ObjectStatus `json:",inline"`

	// Queues is the number of queues that the policy governed at the last refresh. A queue goes to the highest priority that fits it.
	// +optional
	Queues *int64 `json:"queues,omitempty"`

	// Exchanges is the number of exchanges that it governed, the broker's own among them.
	// +optional
	Exchanges *int64 `json:"exchanges,omitempty"`

	// PassedOver is the number of queues that it matched and could not govern, because their type does not take one of its keys.
	// The message of Ready names the key. It is absent if the pattern is too slow to try.
	// +optional
	PassedOver *int64 `json:"passedOver,omitempty"`
}

// Policy gives settings to every queue or exchange whose name matches a pattern.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=warren,shortName=wpol
// +kubebuilder:printcolumn:name="Vhost",type=string,JSONPath=`.status.vhost`
// +kubebuilder:printcolumn:name="Pattern",type=string,JSONPath=`.spec.pattern`
// +kubebuilder:printcolumn:name="Priority",type=integer,JSONPath=`.spec.priority`
// +kubebuilder:printcolumn:name="Queues",type=integer,JSONPath=`.status.queues`
// +kubebuilder:printcolumn:name="Exchanges",type=integer,JSONPath=`.status.exchanges`
// +kubebuilder:printcolumn:name="Passed-Over",type=integer,JSONPath=`.status.passedOver`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || (has(self.spec.name) ? self.spec.name : self.metadata.name) == (has(oldSelf.spec.name) ? oldSelf.spec.name : oldSelf.metadata.name)",message="name cannot change once applied; create another Policy and delete this one",fieldPath=".spec.name"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || !has(self.spec.vhost) || has(oldSelf.spec.vhost) && self.spec.vhost == oldSelf.spec.vhost || self.spec.vhost == (has(oldSelf.status.vhost) ? oldSelf.status.vhost : has(oldSelf.spec.vhost) ? oldSelf.spec.vhost : '/')",message="vhost cannot change once applied; create another Policy and delete this one",fieldPath=".spec.vhost"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || (has(self.spec.brokerRef) ? self.spec.brokerRef.name == oldSelf.status.applied.broker.name && (has(self.spec.brokerRef.__namespace__) ? self.spec.brokerRef.__namespace__ == oldSelf.status.applied.broker.__namespace__ : has(oldSelf.spec.brokerRef) && !has(oldSelf.spec.brokerRef.__namespace__)) : !has(oldSelf.spec.brokerRef))",message="brokerRef cannot change once applied; create another Policy and delete this one",fieldPath=".spec.brokerRef"
type Policy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what is asked for.
	Spec PolicySpec `json:"spec"`

	// Status is what the operator last saw.
	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status PolicyStatus `json:"status,omitzero"`
}

// PolicyList is a list of Policy resources.
// +kubebuilder:object:root=true
type PolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Policy `json:"items"`
}

// GetTarget implements Resource.
func (p *Policy) GetTarget() Target { return p.Spec.Target }

// GetVhost implements Resource.
func (p *Policy) GetVhost() string { return string(p.Spec.Vhost) }

// GetObjectStatus implements Resource.
func (p *Policy) GetObjectStatus() *ObjectStatus { return &p.Status.ObjectStatus }

func init() { kinds = append(kinds, &Policy{}, &PolicyList{}) }
