package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TopicPermissionSpec describes which keys one user may use on one topic exchange.
// +kubebuilder:validation:XValidation:rule="has(self.user) != has(self.userReference)",message="set exactly one of user and userReference"
type TopicPermissionSpec struct {
	Target `json:",inline"`

	// Vhost is the name of the virtual host on the broker. Without it the namespace's own is used. It cannot change once applied.
	// +optional
	Vhost Name `json:"vhost,omitempty"`

	// User is the name of a user on the broker.
	// +optional
	User Name `json:"user,omitempty"`

	// UserReference names a User in this namespace. The limits follow it when its username changes.
	// +optional
	UserReference *LocalReference `json:"userReference,omitempty"`

	// Permissions are the exchange, and the keys that are allowed on it.
	Permissions TopicRights `json:"permissions"`
}

// TopicRights are regular expressions over keys. An empty one allows no key, and .* allows all.
type TopicRights struct {
	// Exchange is the name of a topic exchange on the broker. It need not exist yet.
	Exchange Name `json:"exchange"`

	// Write matches the routing keys that the user may publish with. {username}, {vhost} and {client_id} stand for those of the connection.
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	Write string `json:"write,omitempty"`

	// Read matches the keys that the user may bind or subscribe with. It takes the same variables.
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	Read string `json:"read,omitempty"`
}

// TopicPermission limits the keys that a user may use on one topic exchange. It grants nothing: a Permission does that.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=warren,shortName=wtperm
// +kubebuilder:printcolumn:name="Vhost",type=string,JSONPath=`.status.vhost`
// +kubebuilder:printcolumn:name="User",type=string,JSONPath=`.status.applied.object.user`
// +kubebuilder:printcolumn:name="Exchange",type=string,JSONPath=`.spec.permissions.exchange`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || !has(self.spec.vhost) || has(oldSelf.spec.vhost) && self.spec.vhost == oldSelf.spec.vhost || self.spec.vhost == (has(oldSelf.status.vhost) ? oldSelf.status.vhost : has(oldSelf.spec.vhost) ? oldSelf.spec.vhost : '/')",message="vhost cannot change once applied; create another TopicPermission and delete this one",fieldPath=".spec.vhost"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || (has(self.spec.brokerRef) ? self.spec.brokerRef.name == oldSelf.status.applied.broker.name && (has(self.spec.brokerRef.__namespace__) ? self.spec.brokerRef.__namespace__ == oldSelf.status.applied.broker.__namespace__ : has(oldSelf.spec.brokerRef) && !has(oldSelf.spec.brokerRef.__namespace__)) : !has(oldSelf.spec.brokerRef))",message="brokerRef cannot change once applied; create another TopicPermission and delete this one",fieldPath=".spec.brokerRef"
type TopicPermission struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what is asked for.
	Spec TopicPermissionSpec `json:"spec"`

	// Status is what the operator last saw.
	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status ObjectStatus `json:"status,omitzero"`
}

// TopicPermissionList is a list of TopicPermission resources.
// +kubebuilder:object:root=true
type TopicPermissionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []TopicPermission `json:"items"`
}

// GetTarget implements Resource.
func (p *TopicPermission) GetTarget() Target { return p.Spec.Target }

// GetVhost implements Resource.
func (p *TopicPermission) GetVhost() string { return string(p.Spec.Vhost) }

// GetObjectStatus implements Resource.
func (p *TopicPermission) GetObjectStatus() *ObjectStatus { return &p.Status }

func init() { kinds = append(kinds, &TopicPermission{}, &TopicPermissionList{}) }
