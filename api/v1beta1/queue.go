package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// QueueSpec describes a queue.
// +kubebuilder:validation:XValidation:rule="!has(self.type) || self.type != 'quorum' || (self.durable && !(has(self.autoDelete) && self.autoDelete))",message="a quorum queue is durable and never auto-deleted; remove durable and autoDelete, or use type classic"
// +kubebuilder:validation:XValidation:rule="!has(self.type) || self.type != 'quorum' || !has(self.maxPriority)",message="a quorum queue has priorities of its own; remove maxPriority, or use type classic",fieldPath=".maxPriority"
// +kubebuilder:validation:XValidation:rule="!has(self.type) || self.type != 'stream' || (self.durable && !(has(self.autoDelete) && self.autoDelete))",message="a stream is durable and never auto-deleted; remove durable and autoDelete"
// +kubebuilder:validation:XValidation:rule="!has(self.type) || self.type != 'stream' || !(has(self.messageTTL) || has(self.expires) || has(self.maxLength) || has(self.overflow) || has(self.maxPriority) || has(self.singleActiveConsumer) || has(self.deadLetter) || has(self.retry))",message="a stream is limited by maxAge and maxBytes, and takes none of messageTTL, expires, maxLength, overflow, maxPriority, singleActiveConsumer, deadLetter and retry"
// +kubebuilder:validation:XValidation:rule="!has(self.type) || self.type == 'stream' || !has(self.maxAge)",message="maxAge is for a stream; in another queue, use messageTTL",fieldPath=".maxAge"
type QueueSpec struct {
	Target `json:",inline"`

	// Name is the queue's name on the broker. It defaults to metadata.name, and cannot change once applied.
	// +optional
	Name Name `json:"name,omitempty"`

	// Vhost is the name of the virtual host on the broker. Without it the namespace's own is used. It cannot change once applied.
	// +optional
	Vhost Name `json:"vhost,omitempty"`

	// Type is the kind of queue. A stream keeps its messages when they are read. Without it the vhost's default applies. It cannot change once applied.
	// +optional
	Type QueueType `json:"type,omitempty"`

	// Durable makes the queue and its persistent messages outlive a restart of the broker.
	// +kubebuilder:default=true
	// +optional
	Durable *bool `json:"durable,omitempty"`

	// AutoDelete makes the broker remove the queue, with its messages, when its last consumer goes. The operator then makes it again.
	// +optional
	AutoDelete bool `json:"autoDelete,omitempty"`

	QueueSettings `json:",inline"`

	// Arguments are the queue's optional arguments, such as x-dead-letter-strategy. One that a field of this spec sets is refused.
	// Whole numbers become 64-bit integers; lists and maps nest.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	Arguments *runtime.RawExtension `json:"arguments,omitempty"`

	// DeletionPolicy says whether deleting this resource deletes the queue or retains it on the broker.
	// +kubebuilder:default=delete
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`

	// DeleteIfEmpty holds back the deletion while the queue has ready, unacknowledged or delayed messages. Set it to false to discard them.
	// +kubebuilder:default=true
	// +optional
	DeleteIfEmpty *bool `json:"deleteIfEmpty,omitempty"`

	// DeleteIfUnused holds back the deletion while the queue has consumers. Set it to false to cancel them.
	// +kubebuilder:default=true
	// +optional
	DeleteIfUnused *bool `json:"deleteIfUnused,omitempty"`
}

// QueueStatus is the state of a queue.
type QueueStatus struct {
	ObjectStatus `json:",inline"`

	// Messages is the number of ready and unacknowledged messages at the last refresh. Delayed ones are not among them.
	// +optional
	Messages *int64 `json:"messages,omitempty"`

	// Delayed is the number of messages that waited for their delivery time or their next attempt at the last refresh. It is absent on RabbitMQ.
	// +optional
	Delayed *int64 `json:"delayed,omitempty"`

	// Consumers is the number of consumers at the last refresh.
	// +optional
	Consumers *int64 `json:"consumers,omitempty"`

	// Parked is the number of messages from this queue that were in the vhost's queue warren.parked at the last refresh. It is absent on RabbitMQ.
	// +optional
	Parked *int64 `json:"parked,omitempty"`

	// Policy is the name on the broker of the policy that governed the queue at the last refresh.
	// +optional
	Policy string `json:"policy,omitempty"`

	// DeadLetterExchange is the exchange that gets the queue's dead letters, by its spec or its policy.
	// +optional
	DeadLetterExchange string `json:"deadLetterExchange,omitempty"`

	// DeadLetterQueue is the queue that gets them, if they go to one by its name.
	// +optional
	DeadLetterQueue string `json:"deadLetterQueue,omitempty"`
	// Stream is the state of a stream at the last refresh. It is absent on RabbitMQ.
	// +optional
	Stream *StreamStatus `json:"stream,omitempty"`
}

// StreamStatus is what a stream holds, and how far its named consumers have come.
type StreamStatus struct {
	// FirstOffset is that of the oldest message.
	FirstOffset int64 `json:"firstOffset"`
	// NextOffset is the one that the next message gets.
	NextOffset int64 `json:"nextOffset"`
	// Lag is the greatest of the named consumers'. It is absent if there are none.
	// +optional
	Lag *int64 `json:"lag,omitempty"`
	// Consumers has the named ones, running or not. Of more than 50 it has those that are furthest behind.
	// +listType=atomic
	// +optional
	Consumers []StreamConsumerStatus `json:"consumers,omitempty"`
}

// StreamConsumerStatus is the place that a stream keeps for a name.
type StreamConsumerStatus struct {
	// Name is the consumer's x-stream-consumer-name.
	Name string `json:"name"`
	// Offset is where it resumes.
	Offset int64 `json:"offset"`
	// Lag is the number of messages from there on.
	Lag int64 `json:"lag"`
	// Running is the number of consumers that give the name now.
	Running int64 `json:"running"`
}

// Queue holds messages until consumers take them.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=warren,shortName=wq
// +kubebuilder:printcolumn:name="Vhost",type=string,JSONPath=`.status.vhost`
// +kubebuilder:printcolumn:name="Messages",type=integer,JSONPath=`.status.messages`
// +kubebuilder:printcolumn:name="Delayed",type=integer,JSONPath=`.status.delayed`
// +kubebuilder:printcolumn:name="Consumers",type=integer,JSONPath=`.status.consumers`
// +kubebuilder:printcolumn:name="Parked",type=integer,JSONPath=`.status.parked`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Lag",type=integer,JSONPath=`.status.stream.lag`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="!(has(self.spec.name) ? self.spec.name : self.metadata.name).startsWith('amq.')",message="names that start with amq. are reserved for the broker; choose another",fieldPath=".spec.name"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || (has(self.spec.name) ? self.spec.name : self.metadata.name) == (has(oldSelf.spec.name) ? oldSelf.spec.name : oldSelf.metadata.name)",message="name cannot change once applied; create another Queue and delete this one",fieldPath=".spec.name"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || !has(self.spec.vhost) || has(oldSelf.spec.vhost) && self.spec.vhost == oldSelf.spec.vhost || self.spec.vhost == (has(oldSelf.status.vhost) ? oldSelf.status.vhost : has(oldSelf.spec.vhost) ? oldSelf.spec.vhost : '/')",message="vhost cannot change once applied; create another Queue and delete this one",fieldPath=".spec.vhost"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || (has(self.spec.type) ? self.spec.type : '-') == (has(oldSelf.spec.type) ? oldSelf.spec.type : '-')",message="type cannot change once applied; create another Queue and delete this one",fieldPath=".spec.type"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.applied) || (has(self.spec.brokerRef) ? self.spec.brokerRef.name == oldSelf.status.applied.broker.name && (has(self.spec.brokerRef.__namespace__) ? self.spec.brokerRef.__namespace__ == oldSelf.status.applied.broker.__namespace__ : has(oldSelf.spec.brokerRef) && !has(oldSelf.spec.brokerRef.__namespace__)) : !has(oldSelf.spec.brokerRef))",message="brokerRef cannot change once applied; create another Queue and delete this one",fieldPath=".spec.brokerRef"
type Queue struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what is asked for.
	// +kubebuilder:default={}
	// +optional
	Spec QueueSpec `json:"spec"`

	// Status is what the operator last saw.
	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status QueueStatus `json:"status,omitzero"`
}

// QueueList is a list of Queue resources.
// +kubebuilder:object:root=true
type QueueList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Queue `json:"items"`
}

// GetTarget implements Resource.
func (q *Queue) GetTarget() Target { return q.Spec.Target }

// GetVhost implements Resource.
func (q *Queue) GetVhost() string { return string(q.Spec.Vhost) }

// GetObjectStatus implements Resource.
func (q *Queue) GetObjectStatus() *ObjectStatus { return &q.Status.ObjectStatus }

// GetDeletionPolicy returns what becomes of the queue when the resource is deleted.
func (q *Queue) GetDeletionPolicy() DeletionPolicy { return q.Spec.DeletionPolicy }

func init() { kinds = append(kinds, &Queue{}, &QueueList{}) }
