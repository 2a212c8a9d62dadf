package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Condition types. They follow kstatus: Reconciling and Stalled are present only while true.
const (
	// ConditionReady is true when the broker has the object now, as specified.
	ConditionReady = "Ready"
	// ConditionReconciling is true while the resource waits for something that can come by itself.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is true when somebody has to change something.
	ConditionStalled = "Stalled"
	// ConditionCompleted takes the place of Ready on a Shovel that has done its job. kstatus would wait for a Ready that is false.
	ConditionCompleted = "Completed"
)

// Reasons of the conditions.
const (
	// ReasonReady says that the broker has the object as specified.
	ReasonReady = "Ready"
	// ReasonWaitingForBroker says that the Broker is missing or has never been ready.
	ReasonWaitingForBroker = "WaitingForBroker"
	// ReasonBrokerUnreachable says that the Broker was ready and no longer answers.
	ReasonBrokerUnreachable = "BrokerUnreachable"
	// ReasonDegraded says that a replicated Broker has a leader, but some of its pods do not serve.
	ReasonDegraded = "Degraded"
	// ReasonNoMajority says that too few of a replicated Broker's members work for it to serve.
	ReasonNoMajority = "NoMajority"
	// ReasonWaitingForDependency says that a vhost, source, destination, user or Secret is missing.
	ReasonWaitingForDependency = "WaitingForDependency"
	// ReasonProgressing says that a change is under way.
	ReasonProgressing = "Progressing"
	// ReasonRepairDelayed says that the object keeps vanishing or changing, and is repaired after a pause.
	ReasonRepairDelayed = "RepairDelayed"
	// ReasonSuspended says that the broker differs from the spec and spec.suspend forbids a change.
	ReasonSuspended = "Suspended"
	// ReasonConflict says that an older resource claims the same object with another spec.
	ReasonConflict = "Conflict"
	// ReasonMismatch says that the object exists with properties that cannot be changed.
	ReasonMismatch = "Mismatch"
	// ReasonRejected says that the spec is invalid or that the broker refused it.
	ReasonRejected = "Rejected"
	// ReasonNotAllowed says that the namespace may not use that Broker, vhost, exchange, user or tag.
	ReasonNotAllowed = "NotAllowed"
	// ReasonDeletionBlocked says that messages, consumers or children remain.
	ReasonDeletionBlocked = "DeletionBlocked"
	// ReasonNotRunning says that the broker has the shovel, and that it has failed.
	ReasonNotRunning = "NotRunning"
	// ReasonCompleted says that the shovel has moved what it was to move, and has removed itself.
	ReasonCompleted = "Completed"
)

// Status is what every kind reports.
type Status struct {
	// ObservedGeneration is the metadata.generation that the conditions describe, or -1 before the operator has seen the resource.
	// +kubebuilder:default=-1
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Ready, Reconciling and Stalled. When Ready is false, its message says what is wrong and what to do.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ObjectStatus is the status of a resource that stands for one object on a broker.
type ObjectStatus struct {
	Status `json:",inline"`

	// Vhost is the resource's virtual host: the one in which it was applied, else spec.vhost, else its namespace's own.
	// +kubebuilder:validation:MaxLength=255
	// +optional
	Vhost string `json:"vhost,omitempty"`

	// Applied is the object that this resource made or adopted. An edit or a delete acts on it and on nothing else.
	// +optional
	Applied *Record `json:"applied,omitempty"`

	// Pending is an object that this resource has asked the broker for, without yet knowing the outcome.
	// +optional
	Pending *Record `json:"pending,omitempty"`

	// Revoked says that the object was removed because the namespace lost its access. It returns, in the same vhost, when the access does.
	// +optional
	Revoked bool `json:"revoked,omitempty"`
}

// Record describes an object on a broker.
type Record struct {
	// Broker is the Broker that has the object.
	Broker BrokerReference `json:"broker"`

	// Object is the object's name and properties. It never holds a password.
	// +kubebuilder:pruning:PreserveUnknownFields
	Object runtime.RawExtension `json:"object"`

	// Generation is the metadata.generation that asked for the object.
	Generation int64 `json:"generation"`

	// Since is when this resource first made or adopted the object.
	Since metav1.MicroTime `json:"since"`
}
