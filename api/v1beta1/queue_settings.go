package v1beta1

import "k8s.io/apimachinery/pkg/api/resource"

// Duration is a time span such as 500ms, 90s or 1h30m. It is text, so that no value can keep a list from being decoded.
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('1ms') && duration(self) <= duration('87600h')",message="a duration must be from 1ms to 87600h (ten years) in the units ms, s, m and h, such as 90s or 1h30m"
type Duration string

// DurationOrZero is a Duration that may also be 0s.
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:XValidation:rule="self.matches('^(0(ms|s|m|h))+$') || self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('1ms') && duration(self) <= duration('87600h')",message="messageTTL must be 0s, or from 1ms to 87600h (ten years) in the units ms, s, m and h, such as 90s or 1h30m"
type DurationOrZero string

// QueueSettings are the common arguments of a queue, as fields.
type QueueSettings struct {
	// MessageTTL is how long a message may wait, such as 30m, before it expires and becomes a dead letter. With 0s it
	// expires unless a consumer takes it at once. It stands for x-message-ttl.
	// +optional
	MessageTTL DurationOrZero `json:"messageTTL,omitempty"`

	// Expires is how long the queue may go unused, such as 24h, before the broker removes it with its messages. The operator
	// then makes it again. It stands for x-expires.
	// +optional
	Expires Duration `json:"expires,omitempty"`

	// MaxLength is the most messages that may wait, ready or delayed. See overflow for what happens then. It stands for x-max-length.
	// +kubebuilder:validation:Minimum=0
	// +optional
	MaxLength *int64 `json:"maxLength,omitempty"`

	// MaxBytes is the most that the bodies of those messages may take, such as 1Gi. A stream then drops its oldest.
	// It stands for x-max-length-bytes.
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 1125899906842624 : self.matches('^[0-9]+([.][0-9]+)?([KMGTP]i|[kMGTP]|[eE][0-9][0-9]?)?$') && !quantity(self).isGreaterThan(quantity('1Pi')) && (self == '0' || !quantity(self).isLessThan(quantity('1')))",message="maxBytes must be a number of bytes from 0 to 1Pi, such as 500M or 1Gi; a small m would mean thousandths"
	// +optional
	MaxBytes *resource.Quantity `json:"maxBytes,omitempty"`

	// MaxAge is how long a stream keeps a message, such as 12h, 1h30m or 7D. Y, M and D are years, months and days. It stands for x-max-age.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+[YMDd]|([0-9]+[hms])+)$') && self.matches('[1-9]')",message="maxAge must be at least 1s, in whole hours, minutes and seconds such as 1h30m, or in days, months or years such as 7D"
	// +optional
	MaxAge string `json:"maxAge,omitempty"`
	// Overflow is what a full queue does: drop-head, the default, makes its oldest message a dead letter, reject-publish
	// refuses the new one, and reject-publish-dlx also makes that a dead letter. It stands for x-overflow.
	// +kubebuilder:validation:Enum=drop-head;reject-publish;reject-publish-dlx
	// +optional
	Overflow string `json:"overflow,omitempty"`

	// MaxPriority makes a classic queue deliver by priority, from 0 up to this. It cannot change in place. It stands for x-max-priority.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=255
	// +optional
	MaxPriority *int32 `json:"maxPriority,omitempty"`

	// SingleActiveConsumer delivers to one consumer at a time, while the others stand by. It cannot change in place.
	// If true it stands for x-single-active-consumer, and if false for no argument.
	// +optional
	SingleActiveConsumer *bool `json:"singleActiveConsumer,omitempty"`

	// DeadLetter says where a message goes when it is rejected, expires, overflows or has had all its attempts.
	// +optional
	DeadLetter *DeadLetter `json:"deadLetter,omitempty"`

	// Retry says how often a message is delivered if it keeps coming back, and how long it waits in between. It comes
	// back when its consumer requeues it, is lost or times out.
	// +optional
	Retry *Retry `json:"retry,omitempty"`

	// ConsumerTimeout is how long a delivery may stay unacknowledged, such as 5m, before it goes back to the queue. Without
	// it there is no limit. It stands for x-consumer-timeout. RabbitMQ cannot do this.
	// +optional
	ConsumerTimeout Duration `json:"consumerTimeout,omitempty"`

	// Deduplication confirms a second message with the same message-id, and does not queue it. RabbitMQ cannot do this.
	// +optional
	Deduplication *Deduplication `json:"deduplication,omitempty"`
}

// DeadLetter is where a queue sends its dead letters.
// +kubebuilder:validation:XValidation:rule="has(self.queue) != has(self.exchange)",message="in a deadLetter, set exactly one of queue and exchange"
// +kubebuilder:validation:XValidation:rule="!has(self.queue) || !has(self.routingKey)",message="a routingKey goes with an exchange, and a queue needs none"
type DeadLetter struct {
	// Queue is the name on the broker of a queue in the same vhost. It stands for the default exchange with that name as the routing key.
	// +optional
	Queue Name `json:"queue,omitempty"`

	// Exchange is the name on the broker of an exchange in the same vhost. It stands for x-dead-letter-exchange.
	// +optional
	Exchange Name `json:"exchange,omitempty"`

	// RoutingKey is the key with which dead letters go to the exchange. Without it each keeps its own. It stands for x-dead-letter-routing-key.
	// +kubebuilder:validation:MaxLength=255
	// +kubebuilder:validation:XValidation:rule="size(bytes(self)) <= 255",message="a routing key is at most 255 bytes of UTF-8; shorten it"
	// +optional
	RoutingKey *string `json:"routingKey,omitempty"`
}

// Retry is how a queue treats a message that comes back.
// +kubebuilder:validation:XValidation:rule="has(self.attempts) || has(self.delay)",message="in a retry, set attempts, delay or both"
// +kubebuilder:validation:XValidation:rule="!has(self.maxDelay) || has(self.delay)",message="maxDelay needs a delay to start from",fieldPath=".maxDelay"
// +kubebuilder:validation:XValidation:rule="!has(self.maxDelay) || !has(self.delay) || ![self.delay, self.maxDelay].all(d, d.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')) || duration(self.maxDelay) >= duration(self.delay)",message="maxDelay must be at least as long as delay",fieldPath=".maxDelay"
type Retry struct {
	// Attempts is how many deliveries a message gets in all. It then becomes a dead letter, or is parked if the queue has no
	// place for those. Without it a message gets 21. It stands for x-delivery-limit, which is one less. RabbitMQ can do this
	// only for a quorum queue that has a deadLetter.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	// +optional
	Attempts *int32 `json:"attempts,omitempty"`

	// Delay is the wait before the second attempt, such as 1s. Each further wait is twice as long. Without it a message is ready
	// again at once. It stands for x-delayed-retry-min, with the type all and exponential backoff. RabbitMQ cannot do this.
	// +optional
	Delay Duration `json:"delay,omitempty"`

	// MaxDelay is the longest wait, such as 10m. Without it the waits keep doubling. It stands for x-delayed-retry-max.
	// +optional
	MaxDelay Duration `json:"maxDelay,omitempty"`
}

// Deduplication is how a queue tells a second copy of a message.
type Deduplication struct {
	// Window is how long an id is remembered, such as 10m. It stands for x-deduplication-window.
	Window Duration `json:"window"`
}
