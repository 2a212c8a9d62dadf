package message

// What MQTT 5 and AMQP 1.0 need to know of each other's messages. The names are stored.
const (
	// MQTTAnnotation has the properties that MQTT 5 subscribers get unchanged, as they were encoded.
	MQTTAnnotation = "mqtt5"
	// ReplyTopicHeader has the response topic, as a routing key.
	ReplyTopicHeader = "x-reply-to-topic"
	// CorrelationHeader has correlation data that the property CorrelationID cannot hold.
	CorrelationHeader = "x-correlation-id"
	// EncodedBodyType is the type of a message whose body is AMQP 1.0 sections.
	EncodedBodyType = "amqp-1.0"
)
