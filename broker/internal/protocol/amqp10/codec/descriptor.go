package codec

// Descriptor says what a described value is.
type Descriptor uint8

// The descriptors of the specification. Those of a message's sections rise in the order of the sections.
const (
	Open                  Descriptor = 0x10
	Begin                 Descriptor = 0x11
	Attach                Descriptor = 0x12
	Flow                  Descriptor = 0x13
	Transfer              Descriptor = 0x14
	Disposition           Descriptor = 0x15
	Detach                Descriptor = 0x16
	End                   Descriptor = 0x17
	Close                 Descriptor = 0x18
	Error                 Descriptor = 0x1d
	Received              Descriptor = 0x23
	Accepted              Descriptor = 0x24
	Rejected              Descriptor = 0x25
	Released              Descriptor = 0x26
	Modified              Descriptor = 0x27
	Source                Descriptor = 0x28
	Target                Descriptor = 0x29
	DeleteOnClose         Descriptor = 0x2b
	Coordinator           Descriptor = 0x30
	SASLMechanisms        Descriptor = 0x40
	SASLInit              Descriptor = 0x41
	SASLOutcome           Descriptor = 0x44
	Header                Descriptor = 0x70
	DeliveryAnnotations   Descriptor = 0x71
	MessageAnnotations    Descriptor = 0x72
	Properties            Descriptor = 0x73
	ApplicationProperties Descriptor = 0x74
	Data                  Descriptor = 0x75
	Sequence              Descriptor = 0x76
	AMQPValue             Descriptor = 0x77
	Footer                Descriptor = 0x78
	Unknown               Descriptor = 0xff
)

// descriptorNames has the symbols that a peer may send in place of the numbers.
var descriptorNames = map[string]Descriptor{
	"amqp:open:list":                  Open,
	"amqp:begin:list":                 Begin,
	"amqp:attach:list":                Attach,
	"amqp:flow:list":                  Flow,
	"amqp:transfer:list":              Transfer,
	"amqp:disposition:list":           Disposition,
	"amqp:detach:list":                Detach,
	"amqp:end:list":                   End,
	"amqp:close:list":                 Close,
	"amqp:error:list":                 Error,
	"amqp:received:list":              Received,
	"amqp:accepted:list":              Accepted,
	"amqp:rejected:list":              Rejected,
	"amqp:released:list":              Released,
	"amqp:modified:list":              Modified,
	"amqp:source:list":                Source,
	"amqp:target:list":                Target,
	"amqp:delete-on-close:list":       DeleteOnClose,
	"amqp:coordinator:list":           Coordinator,
	"amqp:sasl-mechanisms:list":       SASLMechanisms,
	"amqp:sasl-init:list":             SASLInit,
	"amqp:sasl-outcome:list":          SASLOutcome,
	"amqp:header:list":                Header,
	"amqp:delivery-annotations:map":   DeliveryAnnotations,
	"amqp:message-annotations:map":    MessageAnnotations,
	"amqp:properties:list":            Properties,
	"amqp:application-properties:map": ApplicationProperties,
	"amqp:data:binary":                Data,
	"amqp:amqp-sequence:list":         Sequence,
	"amqp:amqp-value:*":               AMQPValue,
	"amqp:footer:map":                 Footer,
}
