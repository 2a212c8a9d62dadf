package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// UserSpec describes a user.
type UserSpec struct {
	Target `json:",inline"`

	// Tags give access to the management API: management, policymaker, monitoring or administrator.
	// Only the Broker's own namespace may give monitoring, administrator or impersonator.
	// +kubebuilder:validation:MaxItems=32
	// +optional
	Tags []Tag `json:"tags,omitempty"`

	// ImportCredentialsSecret names a Secret with the keys username and password, whose changes are followed.
	// Where it or a key is absent, the username is NAMESPACE.NAME and the password is generated.
	// The key passwordHash takes the place of password. If it is empty, the user has no password and logs in by certificate.
	// +optional
	ImportCredentialsSecret *LocalReference `json:"importCredentialsSecret,omitempty"`

	// Limits caps what the user may open.
	// +optional
	Limits *UserLimits `json:"limits,omitempty"`

	// Vhost is the virtual host in the uri of the user's Secret. It grants nothing: a Permission does that.
	// Without it the user keeps the one that it has, which at first is the namespace's own.
	// +optional
	Vhost Name `json:"vhost,omitempty"`
}

// UserLimits caps what a user may open.
type UserLimits struct {
	// Connections is the most connections that the user may have open. Absent or -1 is no limit.
	// +kubebuilder:validation:Minimum=-1
	// +optional
	Connections *int32 `json:"connections,omitempty"`

	// Channels is the most channels that the user may have open, over all connections. Absent or -1 is no limit.
	// +kubebuilder:validation:Minimum=-1
	// +optional
	Channels *int32 `json:"channels,omitempty"`
}

// UserStatus is the state of a user.
type UserStatus struct {
	ObjectStatus `json:",inline"`

	// Username is the user's name on the broker.
	// +optional
	Username string `json:"username,omitempty"`

	// Binding names the Secret for the application, with type, host, port, username, password, vhost, virtual-host, mqttUsername and uri.
	// +optional
	Binding *LocalReference `json:"binding,omitempty"`
}

// User is an account on the broker, and a Secret with which an application logs in to it.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=warren,shortName=wuser
// +kubebuilder:printcolumn:name="Username",type=string,JSONPath=`.status.username`
// +kubebuilder:printcolumn:name="Vhost",type=string,JSONPath=`.status.vhost`
// +kubebuilder:printcolumn:name="Secret",type=string,JSONPath=`.status.binding.name`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || (has(self.spec.brokerRef) ? self.spec.brokerRef.name == oldSelf.status.applied.broker.name && (has(self.spec.brokerRef.__namespace__) ? self.spec.brokerRef.__namespace__ == oldSelf.status.applied.broker.__namespace__ : has(oldSelf.spec.brokerRef) && !has(oldSelf.spec.brokerRef.__namespace__)) : !has(oldSelf.spec.brokerRef))",message="brokerRef cannot change once applied; create another User and delete this one",fieldPath=".spec.brokerRef"
type User struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what is asked for.
	// +kubebuilder:default={}
	// +optional
	Spec UserSpec `json:"spec"`

	// Status is what the operator last saw.
	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status UserStatus `json:"status,omitzero"`
}

// UserList is a list of User resources.
// +kubebuilder:object:root=true
type UserList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []User `json:"items"`
}

// GetTarget implements Resource.
func (u *User) GetTarget() Target { return u.Spec.Target }

// GetVhost implements Resource.
func (u *User) GetVhost() string { return string(u.Spec.Vhost) }

// GetObjectStatus implements Resource.
func (u *User) GetObjectStatus() *ObjectStatus { return &u.Status.ObjectStatus }

func init() { kinds = append(kinds, &User{}, &UserList{}) }
