package management

import (
	"cmp"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/arguments"
)

// exchangeDefinition is an exchange as it is declared, exported and imported.
type exchangeDefinition struct {
	Name       string `json:"name"`
	Vhost      string `json:"vhost,omitempty"`
	Type       string `json:"type"`
	Durable    flag   `json:"durable"`
	AutoDelete flag   `json:"auto_delete"`
	Internal   flag   `json:"internal"`
	Arguments  table  `json:"arguments"`
}

func defineExchange(x *engine.ExchangeState) exchangeDefinition {
	return exchangeDefinition{x.Name, x.Vhost, x.Type, flag(x.Durable), flag(x.AutoDelete), flag(x.Internal), table(x.Arguments)}
}

func (d *exchangeDefinition) spec() catalog.Exchange {
	return catalog.Exchange{Name: d.Name, Type: cmp.Or(d.Type, arguments.Direct), Durable: bool(d.Durable),
		AutoDelete: bool(d.AutoDelete), Internal: bool(d.Internal), Arguments: message.Table(d.Arguments)}
}

type exchangeView struct {
	exchangeDefinition
	Policy    string `json:"policy,omitempty"`
	ManagedBy string `json:"managed_by,omitempty"`
	// ExportTo has the namespaces that the resource which manages it lets import from it.
	ExportTo []string      `json:"export_to,omitempty"`
	Stats    exchangeStats `json:"message_stats"`
	// Unroutable counts the messages that have reached no queue lately.
	Unroutable int64 `json:"messages_unroutable"`
}

func (r *request) viewExchange(x *engine.ExchangeState) exchangeView {
	marked := r.marks.of(markKey{kind: toExchange, vhost: x.Vhost, name: x.Name})
	return exchangeView{defineExchange(x), x.Policy, marked.ManagedBy, marked.ExportTo, viewExchangeStats(&x.Traffic), x.Unroutable}
}

// exchange is the one in the path, where amq.default stands for the one with no name.
func (r *request) exchange() string {
	if name := r.parameters["exchange"]; name != "amq.default" {
		return name
	}
	return ""
}

func (r *request) listExchanges() (any, error) {
	exchanges, err := collectFromVhosts(r, r.Engine.Exchanges)
	return mapSlice(exchanges, r.viewExchange), err
}

func (r *request) getExchange() (any, error) {
	exchange, err := r.Engine.Exchange(r.vhost(), r.exchange())
	return r.viewExchange(&exchange), err
}

func (r *request) putExchange() (any, error) {
	var body exchangeDefinition
	if err := r.decode(&body); err != nil {
		return nil, err
	}
	body.Name = r.exchange()
	return putResult(r.connection.DeclareExchange(body.spec()))
}

func (r *request) deleteExchange() (any, error) {
	ifUnused, err := r.option("if-unused")
	if err != nil {
		return nil, err
	}
	return deleteResult(r.connection.DeleteExchange(r.exchange(), ifUnused))
}

func (r *request) editExchange() (any, error) {
	return r.editArguments(r.exchange(), r.connection.EditExchange)
}

func (r *request) explainRoute() (any, error) {
	var body struct {
		RoutingKey string `json:"routing_key"`
		Properties table  `json:"properties"`
	}
	if err := r.decodeExactly(&body); err != nil {
		return nil, err
	}
	properties, err := encodeProperties(message.Table(body.Properties))
	if err != nil {
		return nil, err
	}
	explanation, err := r.Engine.Explain(r.vhost(), message.Message{Exchange: r.exchange(), RoutingKey: []byte(body.RoutingKey), Properties: properties})
	explanation.Conceal(r.maySee())
	return explanation, err
}

func (r *request) getRoutes() (any, error) { return r.Engine.Routes(r.vhost()) }
