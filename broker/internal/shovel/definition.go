package shovel

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/arguments"
)

const (
	maxDefinitionBytes = 64 << 10
	maxAddresses       = 16
	defaultPrefetch    = 1000
	// The values of Definition.deleteAfter that are no count.
	never, queueLength = -1, -2
)

// End is a shovel's source or its destination.
type End struct {
	Addresses []Address
	// Protocol is amqp091 or local. It is only shown: an address with no host is local either way.
	Protocol string
	// Queue is empty for an exchange. A destination with a nil Exchange or Key keeps that of each message.
	Queue         string
	Exchange, Key *string

	queueArguments message.Table
	predeclared    bool
	// authorities is the PEM text of those that may sign the other broker's certificate.
	authorities string
}

// Definition is a shovel's parameter, parsed.
type Definition struct {
	Source, Destination End

	prefetch          int
	consumerArguments message.Table
	deleteAfter       int64
	// reconnectDelay is zero for a shovel that stops at its first failure.
	reconnectDelay time.Duration

	verbatim, forwardHeaders, timestampHeader bool
	// properties has those that replace each message's own.
	properties message.Properties
}

// olderKeys maps the names that RabbitMQ still takes to the present ones.
var olderKeys = map[string]string{
	"prefetch-count": "src-prefetch-count", "delete-after": "src-delete-after", "publish-properties": "dest-publish-properties",
	"add-forward-headers": "dest-add-forward-headers", "add-timestamp-header": "dest-add-timestamp-header",
}

// Parse reads a shovel's parameter. Its errors name the key, and quote no URI.
func Parse(text []byte) (*Definition, error) {
	if len(text) > maxDefinitionBytes {
		return nil, fmt.Errorf("the definition has %d bytes, and the limit is %d", len(text), maxDefinitionBytes)
	}
	var values map[string]any
	decoder := json.NewDecoder(bytes.NewReader(text))
	if decoder.UseNumber(); decoder.Decode(&values) != nil || values == nil {
		return nil, errors.New("the definition must be a JSON object")
	}
	d := &Definition{prefetch: defaultPrefetch, deleteAfter: never, reconnectDelay: time.Second}
	d.Source.Protocol, d.Destination.Protocol = "amqp091", "amqp091"
	for _, key := range slices.Sorted(maps.Keys(values)) {
		present, isOlder := olderKeys[key]
		if !isOlder {
			present = key
		} else if _, both := values[present]; both {
			return nil, fmt.Errorf("'%s' is the older name of '%s'; give only one", key, present)
		}
		if err := d.read(present, values[key]); err != nil {
			return nil, fmt.Errorf("'%.60s' %w", key, err)
		}
	}
	return d, d.check()
}

func (d *Definition) read(key string, value any) (err error) {
	switch key {
	case "ack-mode":
		// The last two allow a shovel to lose messages, and none requires it to.
		_, err = oneOf(value, "on-confirm", "on-publish", "no-ack")
	case "reconnect-delay":
		number, _ := value.(json.Number)
		seconds, invalid := number.Float64()
		if invalid != nil || seconds != 0 && seconds < 0.01 || seconds > 86400 {
			return errors.New("must be 0, or a number of seconds from 0.01 to 86400")
		}
		d.reconnectDelay = time.Duration(seconds * float64(time.Second))
	case "src-prefetch-count":
		var count int64
		count, err = wholeNumber(value, 0, math.MaxUint16)
		d.prefetch = int(count)
	case "src-consumer-args":
		d.consumerArguments, err = fieldTable(value)
	case "src-delete-after":
		return d.readDeleteAfter(value)
	case "dest-verbatim":
		d.verbatim, err = boolean(value)
	case "dest-add-forward-headers":
		d.forwardHeaders, err = boolean(value)
	case "dest-add-timestamp-header":
		d.timestampHeader, err = boolean(value)
	case "dest-publish-properties":
		return d.readProperties(value)
	default:
		if name, found := strings.CutPrefix(key, "src-"); found {
			return d.Source.read(name, value)
		} else if name, found := strings.CutPrefix(key, "dest-"); found {
			return d.Destination.read(name, value)
		}
		return errUnknownKey
	}
	return err
}

var (
	errUnknownKey = errors.New("is not a key of a shovel")
	errLoop       = errors.New("its source and its destination are the same, so each message would go round for ever")
	errAMQP10     = errors.New("is for AMQP 1.0, which Warren's shovels do not speak; use amqp091")
)

func (e *End) read(key string, value any) (err error) {
	switch key {
	case "uri":
		return e.readAddresses(value)
	case "protocol":
		if value == "amqp10" {
			return errAMQP10
		}
		e.Protocol, err = oneOf(value, "amqp091", "local")
	case "queue":
		if e.Queue, err = shortText(value); err == nil && e.Queue == "" {
			return errors.New("is empty")
		}
	case "exchange":
		e.Exchange = new(string)
		*e.Exchange, err = shortText(value)
	case "exchange-key":
		e.Key = new(string)
		*e.Key, err = shortText(value)
	case "queue-args":
		e.queueArguments, err = fieldTable(value)
	case "predeclared":
		e.predeclared, err = boolean(value)
	case "cacert":
		if e.authorities, _ = value.(string); !x509.NewCertPool().AppendCertsFromPEM([]byte(e.authorities)) {
			return errors.New("must be certificates as PEM text")
		}
	case "address", "application-properties", "message-annotations", "properties":
		return errAMQP10
	default:
		return errUnknownKey
	}
	return err
}

func (e *End) readAddresses(value any) error {
	uris, isList := value.([]any)
	if !isList {
		uris = []any{value}
	}
	if len(uris) == 0 || len(uris) > maxAddresses {
		return fmt.Errorf("must be a URI, or a list of 1 to %d", maxAddresses)
	}
	for _, item := range uris {
		uri, _ := item.(string)
		address, err := parseAddress(uri)
		if err != nil {
			return fmt.Errorf("is not valid: %w", err)
		}
		e.Addresses = append(e.Addresses, address)
	}
	return nil
}

func (d *Definition) readDeleteAfter(value any) (err error) {
	switch value {
	case "never":
	case "queue-length":
		d.deleteAfter = queueLength
	default:
		if d.deleteAfter, err = wholeNumber(value, 0, math.MaxInt64); err != nil {
			return errors.New(`must be "never", "queue-length" or a number of messages`)
		}
	}
	return nil
}

var textProperties = map[string]message.Property{
	"content_type": message.ContentType, "content_encoding": message.ContentEncoding, "correlation_id": message.CorrelationID,
	"reply_to": message.ReplyTo, "expiration": message.Expiration, "message_id": message.MessageID, "type": message.Type,
	"user_id": message.UserID, "app_id": message.AppID, "cluster_id": message.ClusterID,
}

func (d *Definition) readProperties(value any) error {
	fields, err := object(value)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if err := setProperty(&d.properties, name, fields[name]); err != nil {
			return fmt.Errorf("is not valid: '%.60s' %w", name, err)
		}
	}
	return nil
}

func setProperty(p *message.Properties, name string, value any) (err error) {
	var n int64
	switch property, isText := textProperties[name]; {
	case isText:
		text, err := shortText(value)
		return errors.Join(err, p.SetText(property, text))
	case name == "delivery_mode":
		n, err = wholeNumber(value, message.Transient, message.Persistent)
		p.Present, p.DeliveryMode = p.Present|message.DeliveryMode, uint8(n)
	case name == "priority":
		n, err = wholeNumber(value, 0, math.MaxUint8)
		p.Present, p.Priority = p.Present|message.Priority, uint8(n)
	case name == "timestamp":
		n, err = wholeNumber(value, 0, math.MaxInt64)
		p.Present, p.Timestamp = p.Present|message.Timestamp, uint64(n)
	default:
		return errors.New("is not a property that can be set")
	}
	return err
}

// check looks at the keys together.
func (d *Definition) check() error {
	from, to := &d.Source, &d.Destination
	if err := from.check("src"); err != nil {
		return err
	} else if err := to.check("dest"); err != nil {
		return err
	}
	switch {
	case from.Queue == "" && from.Exchange == nil:
		return errors.New("it needs 'src-exchange' or 'src-queue'")
	case from.Exchange != nil && *from.Exchange == "":
		return errors.New("'src-exchange' is empty, and nothing can be bound to the default exchange")
	case from.Queue == "" && d.deleteAfter == queueLength:
		return errors.New(`'src-delete-after' can be "queue-length" only with 'src-queue'`)
	case d.verbatim && (to.Queue == "" || to.IsRemote()):
		return errors.New("'dest-verbatim' needs a 'dest-queue' on this broker")
	case d.loopsInOneVhost() && slices.ContainsFunc(from.Addresses, func(a Address) bool { return slices.ContainsFunc(to.Addresses, a.isSamePlace) }):
		return errLoop
	}
	// The queue's type is not known yet.
	_, err := arguments.ParseConsumer(d.consumerArguments.Map(), arguments.LookupQueueType(arguments.Classic))
	if errors.Is(err, arguments.ErrOtherQueueType) {
		_, err = arguments.ParseConsumer(d.consumerArguments.Map(), arguments.LookupQueueType(arguments.Stream))
	}
	if err != nil && !from.IsRemote() {
		return fmt.Errorf("'src-consumer-args' is not valid: %w", err)
	}
	return nil
}

func (e *End) check(side string) error {
	switch {
	case len(e.Addresses) == 0:
		return fmt.Errorf("'%s-uri' is missing", side)
	case e.Queue != "" && e.Exchange != nil:
		return fmt.Errorf("it cannot have both '%s-exchange' and '%[1]s-queue'", side)
	case e.Queue != "" && e.Key != nil && *e.Key != "":
		return fmt.Errorf("it cannot have both '%s-exchange-key' and '%[1]s-queue'", side)
	case len(e.queueArguments) > 0 && (e.Queue == "" || e.predeclared):
		return fmt.Errorf("'%s-queue-args' needs a '%[1]s-queue' that is not predeclared", side)
	case e.Protocol == "local" && e.IsRemote():
		return fmt.Errorf("'%s-protocol' is local, so '%[1]s-uri' can have no host", side)
	case e.authorities != "" && !slices.ContainsFunc(e.Addresses, func(a Address) bool { return a.secure }):
		return fmt.Errorf("'%s-cacert' needs a '%[1]s-uri' with amqps://", side)
	case len(e.queueArguments) > 0 && !e.IsRemote():
		// Either type will do, since the vhost's default may change.
		_, classic := arguments.ParseQueue(e.queueArguments.Map(), arguments.Classic)
		if _, quorum := arguments.ParseQueue(e.queueArguments.Map(), arguments.Quorum); classic != nil && quorum != nil {
			return fmt.Errorf("'%s-queue-args' is not valid: %w", side, classic)
		}
	}
	return nil
}

// loopsInOneVhost finds the loops that need no knowledge of bindings. A local destination finds the others as they happen.
func (d *Definition) loopsInOneVhost() bool {
	from, to := &d.Source, &d.Destination
	switch {
	case to.Queue != "":
		return to.Queue == from.Queue
	case to.Exchange == nil:
		return to.Key == nil
	case from.Exchange != nil:
		return *from.Exchange == *to.Exchange && (to.Key == nil || from.Key != nil && *from.Key == *to.Key)
	default:
		return *to.Exchange == "" && to.Key != nil && *to.Key == from.Queue
	}
}

// IsRemote reports whether any address of the end has a host.
func (e *End) IsRemote() bool {
	return slices.ContainsFunc(e.Addresses, func(a Address) bool { return !a.IsLocal() })
}

// AdministratorsOnly names what only an administrator's shovel may have, or gives "".
func (d *Definition) AdministratorsOnly() string {
	switch {
	case d.Source.IsRemote():
		return "a host in 'src-uri'"
	case d.Destination.IsRemote():
		return "a host in 'dest-uri'"
	case d.verbatim:
		return "'dest-verbatim'"
	default:
		return ""
	}
}

// Redact gives a definition with nothing in its URIs but where they lead.
func Redact(text []byte) json.RawMessage {
	var values map[string]json.RawMessage
	d, err := Parse(text)
	if err != nil || json.Unmarshal(text, &values) != nil {
		return json.RawMessage("{}")
	}
	for key, addresses := range map[string][]Address{"src-uri": d.Source.Addresses, "dest-uri": d.Destination.Addresses} {
		var uris []string
		for _, a := range addresses {
			uris = append(uris, a.String())
		}
		if bytes.HasPrefix(values[key], []byte("[")) {
			values[key] = catalog.Encode(uris)
		} else {
			values[key] = catalog.Encode(uris[0])
		}
	}
	return catalog.Encode(values)
}
