package broker

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/arguments"
)

// Explanation says where a message goes, hop by hop, and why not elsewhere.
type Explanation = engine.Explanation

// Probe is what routing sees of a message.
type Probe struct {
	Vhost, Exchange, RoutingKey string
	// MessageID is empty if the message has none.
	MessageID string
	// Headers has the values that encoding/json gives, and int64.
	Headers map[string]any
}

// Model is a broker's engine in memory, with no listener. It answers questions about a topology
// that no broker has, by the very rules that one would apply.
type Model struct {
	store  *store.Store
	engine *engine.Engine
	owner  engine.Identity
}

// modelOwner declares all that is in a Model. Nothing can connect to use its password.
const modelOwner = "model"

// NewModel gives a model of a new broker.
func NewModel() (*Model, error) {
	quiet, owner := slog.New(slog.DiscardHandler), engine.Credentials{Username: modelOwner, Password: modelOwner}
	s, err := store.Open("", store.Options{FS: simfs.Volatile(), Logger: quiet})
	if err != nil {
		return nil, err
	}
	m := &Model{store: s}
	if m.engine, err = engine.Open(s, engine.Config{Logger: quiet, Admin: owner, NoQueueExpiry: true}); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if m.owner, err = m.engine.Login(owner, netip.Addr{}); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// Close ends the model's goroutines.
func (m *Model) Close() error {
	m.engine.Close()
	return m.store.Close()
}

// declaration has the fields of every kind in exported definitions that a Model takes.
type declaration struct {
	Vhost, Name, Type, Pattern, Source, Destination string
	Configure, Write, Read                          string
	Durable, Internal                               bool
	Arguments, Definition                           map[string]any
	Priority                                        int64
	Limits                                          catalog.Limits

	SourceVhost      string `json:"source_vhost"`
	AutoDelete       bool   `json:"auto_delete"`
	DestinationType  string `json:"destination_type"`
	RoutingKey       string `json:"routing_key"`
	ApplyTo          string `json:"apply-to"`
	DefaultQueueType string `json:"default_queue_type"`
}

// Declare adds a "vhost", "policy", "operatorpolicy", "exchange", "queue" or "binding", given as JSON in the form of
// exported definitions. The error is the refusal that a broker would give.
// A "permission" or a "topicpermission" is only checked. A binding with a source_vhost is an import.
func (m *Model) Declare(kind string, definition []byte) error {
	var d declaration
	decoder := json.NewDecoder(bytes.NewReader(definition))
	decoder.UseNumber()
	if err := decoder.Decode(&d); err != nil {
		return err
	}
	switch kind {
	case "vhost":
		_, err := m.engine.PutVhost(modelOwner, d.Name, func(spec *catalog.Vhost, _ bool) error {
			spec.DefaultQueueType, spec.Limits = d.DefaultQueueType, d.Limits
			return nil
		})
		return err
	case "permission", "topicpermission":
		return auth.Permission{Configure: d.Configure, Write: d.Write, Read: d.Read}.Validate()
	case "policy", "operatorpolicy":
		table, err := message.TableOf(d.Definition)
		if err == nil {
			_, err = m.engine.PutPolicy(modelOwner, catalog.Policy{
				Vhost: d.Vhost, Name: d.Name, Pattern: d.Pattern, ApplyTo: d.ApplyTo, Priority: d.Priority, Definition: table,
				Operator: kind == "operatorpolicy",
			})
		}
		return err
	default:
		return m.declareInVhost(kind, d)
	}
}

func (m *Model) declareInVhost(kind string, d declaration) error {
	c, connectErr := m.engine.ConnectForRequest(m.owner, d.Vhost)
	args, err := message.TableOf(d.Arguments)
	if err := cmp.Or(connectErr, err); err != nil {
		return err
	}
	switch kind {
	case "exchange":
		_, err = c.DeclareExchange(catalog.Exchange{
			Name: d.Name, Type: d.Type, Durable: d.Durable, AutoDelete: d.AutoDelete, Internal: d.Internal, Arguments: args,
		})
	case "queue":
		if d.Type != "" {
			args = args.With(arguments.QueueType, message.Text(d.Type))
		}
		_, err = c.DeclareQueue(catalog.Queue{Name: d.Name, Durable: d.Durable, AutoDelete: d.AutoDelete, Arguments: args})
	case "binding":
		b := catalog.Binding{
			Source: d.Source, Destination: d.Destination, ToExchange: d.DestinationType == "exchange",
			RoutingKey: d.RoutingKey, Arguments: args,
		}
		if d.SourceVhost != "" {
			return m.engine.AddImport(modelOwner, catalog.Import{Vhost: d.Vhost, SourceVhost: d.SourceVhost, Binding: b})
		}
		err = c.Bind(b)
	default:
		err = fmt.Errorf("a model has no kind %q", kind)
	}
	return err
}

// AssumeQueue adds a plain queue in place of one that only another broker can have, such as a stream.
func (m *Model) AssumeQueue(vhost, name string) error { return m.engine.AssumeQueue(vhost, name) }

// Explain says what would become of a published message.
func (m *Model) Explain(p Probe) (Explanation, error) {
	sent, err := p.message()
	if err != nil {
		return Explanation{}, err
	}
	return m.engine.Explain(p.Vhost, sent)
}

// Reach gives the queues of its own vhost that a message gets to, whether it was published or dead-lettered.
func (m *Model) Reach(p Probe) ([]string, error) {
	sent, err := p.message()
	if err != nil {
		return nil, err
	}
	return m.engine.Destinations(p.Vhost, sent)
}

func (p Probe) message() (message.Message, error) {
	headers, err := message.TableOf(p.Headers)
	var properties message.Properties
	properties.SetHeaders(headers)
	if p.MessageID != "" && err == nil {
		err = properties.SetText(message.MessageID, p.MessageID)
	}
	return message.Message{Exchange: p.Exchange, RoutingKey: []byte(p.RoutingKey), Properties: properties.Encode()}, err
}

// Queue gives what a queue's arguments and policies come to, and whether there is such a queue.
func (m *Model) Queue(vhost, name string) (arguments.Queue, bool) {
	q, _, err := m.engine.Queue(vhost, name)
	return q.Settings, err == nil
}

// QueuePolicy names the policy and the operator policy that govern a queue, if any do.
func (m *Model) QueuePolicy(vhost, name string) (policy, operatorPolicy string) {
	q, _, _ := m.engine.Queue(vhost, name)
	return q.Policy, q.OperatorPolicy
}

// Exchange gives what an exchange's arguments and policy come to, and whether there is such an exchange.
func (m *Model) Exchange(vhost, name string) (arguments.Exchange, bool) {
	x, err := m.engine.Exchange(vhost, name)
	return x.Settings, err == nil
}

// ExchangeType gives an exchange's type, or "" if there is no such exchange.
func (m *Model) ExchangeType(vhost, name string) string {
	x, _ := m.engine.Exchange(vhost, name)
	return x.Type
}
