package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	// Finalizer holds a resource until its object has been removed from the broker.
	Finalizer = "warrenmq.io/finalizer"
	// RetainedQueuesAnnotation lists on a Vhost, as a JSON array, the queues that deleted Queues left in it on purpose.
	RetainedQueuesAnnotation = "warrenmq.io/retained-queues"
	// DefaultVhost is the vhost that every broker has. It is the default of the Broker's own namespace, and of those that share it.
	DefaultVhost = "/"
)

// Resource is any kind that stands for one object on a broker: every kind but Broker.
// +kubebuilder:object:generate=false
type Resource interface {
	metav1.Object
	runtime.Object
	// GetTarget returns the fields that every such spec has.
	GetTarget() Target
	// GetVhost returns the vhost that the spec names, if it names one.
	GetVhost() string
	// GetObjectStatus returns the fields that every such status has.
	GetObjectStatus() *ObjectStatus
}

// Target says which broker a resource is for, and whether the operator may change it.
type Target struct {
	// BrokerRef names the Broker. Without it the operator's default Broker is used. It cannot change once applied.
	// +optional
	BrokerRef *BrokerReference `json:"brokerRef,omitempty"`

	// Suspend stops the operator from changing the broker for this resource. Status still reports what is there,
	// and deleting a suspended resource leaves its object on the broker.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
}

// BrokerReference names a Broker.
type BrokerReference struct {
	// Name is the Broker's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// Namespace is the Broker's namespace. It defaults to that of the resource.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	Namespace string `json:"namespace,omitempty"`
}

// LocalReference names an object in the same namespace.
type LocalReference struct {
	// Name is the object's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
}

// NamespaceName is the name of a namespace, or * for all.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$`
type NamespaceName string

// AllNamespaces exports an Exchange to every namespace that the Broker admits.
const AllNamespaces NamespaceName = "*"

// Name is a name on the broker: 1 to 255 bytes of UTF-8.
// +kubebuilder:validation:MinLength=1
// +kubebuilder:validation:MaxLength=255
// +kubebuilder:validation:XValidation:rule="size(bytes(self)) <= 255",message="a name on the broker is at most 255 bytes of UTF-8; shorten it"
type Name string

// Tag is a label on a user or a vhost: up to 64 characters, with no comma or space.
// +kubebuilder:validation:MaxLength=64
// +kubebuilder:validation:Pattern=`^[^,\s]+$`
type Tag string

// DeletionPolicy says what becomes of the object on the broker when its resource is deleted.
// +kubebuilder:validation:Enum=delete;retain
type DeletionPolicy string

// The deletion policies.
const (
	DeletionPolicyDelete DeletionPolicy = "delete"
	DeletionPolicyRetain DeletionPolicy = "retain"
)

// QueueType is a kind of queue.
// +kubebuilder:validation:Enum=classic;quorum;stream
type QueueType string
