package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// OperatorPolicySpec describes an operator policy.
type OperatorPolicySpec struct {
	Target `json:",inline"`

	// Name is the operator policy's name on the broker. It defaults to metadata.name, and cannot change once applied.
	// +optional
	Name Name `json:"name,omitempty"`

	// Vhost is the name of the virtual host on the broker, which may be a team's. Without it the namespace's own is used.
	// It cannot change once applied.
	// +optional
	Vhost Name `json:"vhost,omitempty"`

	// Pattern is a regular expression over the names of the queues that it limits.
	// +kubebuilder:validation:MaxLength=4096
	Pattern string `json:"pattern"`

	// ApplyTo is the type of queue that it limits. The values all and queues mean the same.
	// +kubebuilder:validation:Enum=queues;classic_queues;quorum_queues;streams;all
	// +kubebuilder:default=queues
	// +optional
	ApplyTo string `json:"applyTo,omitempty"`

	// Priority decides between operator policies that match one queue: only the highest applies.
	// +optional
	Priority int32 `json:"priority,omitempty"`

	// Definition holds the limits, such as max-length, max-length-bytes, message-ttl, expires or delivery-limit.
	// +kubebuilder:pruning:PreserveUnknownFields
	Definition runtime.RawExtension `json:"definition"`
}

// OperatorPolicyStatus is the state of an operator policy.
type OperatorPolicyStatus struct {
	ObjectStatus `json:",inline"`

	// Queues is the number of queues that it limited at the last refresh.
	// +optional
	Queues *int64 `json:"queues,omitempty"`

	// PassedOver is the number of queues that it matched and could not limit, because their type does not take one of its keys.
	// The message of Ready names the key. It is absent if the pattern is too slow to try.
	// +optional
	PassedOver *int64 `json:"passedOver,omitempty"`
}

// OperatorPolicy sets limits on every queue whose name matches a pattern, which no Policy or argument can raise.
// Only the Broker's own namespace may have one, in any vhost.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=warren,shortName=wopol
// +kubebuilder:printcolumn:name="Vhost",type=string,JSONPath=`.status.vhost`
// +kubebuilder:printcolumn:name="Pattern",type=string,JSONPath=`.spec.pattern`
// +kubebuilder:printcolumn:name="Priority",type=integer,JSONPath=`.spec.priority`
// +kubebuilder:printcolumn:name="Queues",type=integer,JSONPath=`.status.queues`
// +kubebuilder:printcolumn:name="Passed-Over",type=integer,JSONPath=`.status.passedOver`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || (has(self.spec.name) ? self.spec.name : self.metadata.name) == (has(oldSelf.spec.name) ? oldSelf.spec.name : oldSelf.metadata.name)",message="name cannot change once applied; create another OperatorPolicy and delete this one",fieldPath=".spec.name"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || !has(self.spec.vhost) || has(oldSelf.spec.vhost) && self.spec.vhost == oldSelf.spec.vhost || self.spec.vhost == (has(oldSelf.status.vhost) ? oldSelf.status.vhost : has(oldSelf.spec.vhost) ? oldSelf.spec.vhost : '/')",message="vhost cannot change once applied; create another OperatorPolicy and delete this one",fieldPath=".spec.vhost"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || (has(self.spec.brokerRef) ? self.spec.brokerRef.name == oldSelf.status.applied.broker.name && (has(self.spec.brokerRef.__namespace__) ? self.spec.brokerRef.__namespace__ == oldSelf.status.applied.broker.__namespace__ : has(oldSelf.spec.brokerRef) && !has(oldSelf.spec.brokerRef.__namespace__)) : !has(oldSelf.spec.brokerRef))",message="brokerRef cannot change once applied; create another OperatorPolicy and delete this one",fieldPath=".spec.brokerRef"
type OperatorPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what is asked for.
	Spec OperatorPolicySpec `json:"spec"`

	// Status is what the operator last saw.
	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status OperatorPolicyStatus `json:"status,omitzero"`
}

// OperatorPolicyList is a list of OperatorPolicy resources.
// +kubebuilder:object:root=true
type OperatorPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []OperatorPolicy `json:"items"`
}

// GetTarget implements Resource.
func (p *OperatorPolicy) GetTarget() Target { return p.Spec.Target }

// GetVhost implements Resource.
func (p *OperatorPolicy) GetVhost() string { return string(p.Spec.Vhost) }

// GetObjectStatus implements Resource.
func (p *OperatorPolicy) GetObjectStatus() *ObjectStatus { return &p.Status.ObjectStatus }

func init() { kinds = append(kinds, &OperatorPolicy{}, &OperatorPolicyList{}) }
