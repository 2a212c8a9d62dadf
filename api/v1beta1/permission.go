package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PermissionSpec describes what one user may do in one vhost.
// +kubebuilder:validation:XValidation:rule="has(self.user) != has(self.userReference)",message="set exactly one of user and userReference"
type PermissionSpec struct {
	Target `json:",inline"`

	// Vhost is the name of the virtual host on the broker. Without it the namespace's own is used. It cannot change once applied.
	// +optional
	Vhost Name `json:"vhost,omitempty"`

	// User is the name of a user on the broker.
	// +optional
	User Name `json:"user,omitempty"`

	// UserReference names a User in this namespace. The rights follow it when its username changes.
	// +optional
	UserReference *LocalReference `json:"userReference,omitempty"`

	// Permissions are the rights to give.
	Permissions Rights `json:"permissions"`
}

// Rights are regular expressions over the names of queues and exchanges. An empty one gives no right, and .* gives all.
type Rights struct {
	// Configure matches what the user may declare and delete.
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	Configure string `json:"configure,omitempty"`

	// Write matches the exchanges that the user may publish to, and the destinations that it may bind.
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	Write string `json:"write,omitempty"`

	// Read matches the queues that the user may consume from or purge, and the sources that it may bind.
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	Read string `json:"read,omitempty"`
}

// Permission gives a user rights in a vhost.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=warren,shortName=wperm
// +kubebuilder:printcolumn:name="Vhost",type=string,JSONPath=`.status.vhost`
// +kubebuilder:printcolumn:name="User",type=string,JSONPath=`.status.applied.object.user`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || !has(self.spec.vhost) || has(oldSelf.spec.vhost) && self.spec.vhost == oldSelf.spec.vhost || self.spec.vhost == (has(oldSelf.status.vhost) ? oldSelf.status.vhost : has(oldSelf.spec.vhost) ? oldSelf.spec.vhost : '/')",message="vhost cannot change once applied; create another Permission and delete this one",fieldPath=".spec.vhost"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || (has(self.spec.brokerRef) ? self.spec.brokerRef.name == oldSelf.status.applied.broker.name && (has(self.spec.brokerRef.__namespace__) ? self.spec.brokerRef.__namespace__ == oldSelf.status.applied.broker.__namespace__ : has(oldSelf.spec.brokerRef) && !has(oldSelf.spec.brokerRef.__namespace__)) : !has(oldSelf.spec.brokerRef))",message="brokerRef cannot change once applied; create another Permission and delete this one",fieldPath=".spec.brokerRef"
type Permission struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what is asked for.
	Spec PermissionSpec `json:"spec"`

	// Status is what the operator last saw.
	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status ObjectStatus `json:"status,omitzero"`
}

// PermissionList is a list of Permission resources.
// +kubebuilder:object:root=true
type PermissionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Permission `json:"items"`
}

// GetTarget implements Resource.
func (p *Permission) GetTarget() Target { return p.Spec.Target }

// GetVhost implements Resource.
func (p *Permission) GetVhost() string { return string(p.Spec.Vhost) }

// GetObjectStatus implements Resource.
func (p *Permission) GetObjectStatus() *ObjectStatus { return &p.Status }

func init() { kinds = append(kinds, &Permission{}, &PermissionList{}) }
