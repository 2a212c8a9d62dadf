package management

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

// The types of a binding's destination.
const (
	toQueue    = "queue"
	toExchange = "exchange"
)

// bindingDefinition is a binding as it is made, exported and imported.
type bindingDefinition struct {
	Source          string `json:"source"`
	Vhost           string `json:"vhost,omitempty"`
	Destination     string `json:"destination"`
	DestinationType string `json:"destination_type"`
	RoutingKey      string `json:"routing_key"`
	Arguments       table  `json:"arguments"`
}

func defineBinding(vhost string, b *catalog.Binding) bindingDefinition {
	return bindingDefinition{b.Source, vhost, b.Destination, b.DestinationKind(), b.RoutingKey, table(b.Arguments)}
}

func (d *bindingDefinition) spec() (catalog.Binding, error) {
	if d.DestinationType != toQueue && d.DestinationType != toExchange {
		return catalog.Binding{}, badRequest("destination_type is %q, and must be %s or %s", d.DestinationType, toQueue, toExchange)
	}
	return catalog.Binding{Source: d.Source, Destination: d.Destination, ToExchange: d.DestinationType == toExchange,
		RoutingKey: d.RoutingKey, Arguments: message.Table(d.Arguments)}, nil
}

type bindingView struct {
	bindingDefinition
	PropertiesKey string `json:"properties_key"`
	ManagedBy     string `json:"managed_by,omitempty"`
}

func (r *request) viewBinding(vhost string, b *catalog.Binding) bindingView {
	key := bindingMarkKey(vhost, b)
	return bindingView{defineBinding(vhost, b), key.properties, r.marks.managerOf(key)}
}

func (r *request) viewBindings(vhost string, bindings []catalog.Binding) []bindingView {
	return mapSlice(bindings, func(b *catalog.Binding) bindingView { return r.viewBinding(vhost, b) })
}

// propertiesKey tells apart the bindings between two ends: the escaped routing key and, if there
// are arguments, a tilde and their digest.
func propertiesKey(b *catalog.Binding) string {
	key := strings.ReplaceAll(url.QueryEscape(b.RoutingKey), "~", "%7E")
	// In a path, clients would resolve a segment of one or two dots.
	if digest := b.ArgumentsDigest(); digest != "" || key == "" || key == "." || key == ".." {
		return fmt.Sprintf("%s~%s", key, digest)
	}
	return key
}

// implicitBinding is the one that each queue has from the default exchange.
func implicitBinding(queue string) catalog.Binding {
	return catalog.Binding{Destination: queue, RoutingKey: queue}
}

func (r *request) implicitBindings(vhost string) ([]catalog.Binding, error) {
	queues, err := r.Engine.Queues(vhost)
	return mapSlice(queues, func(q *engine.QueueState) catalog.Binding { return implicitBinding(q.Name) }), err
}

func (r *request) listBindings() (any, error) {
	return collectFromVhosts(r, func(vhost string) ([]bindingView, error) {
		implicit, implicitErr := r.implicitBindings(vhost)
		bindings, err := r.Engine.Bindings(vhost)
		return r.viewBindings(vhost, append(implicit, bindings...)), cmp.Or(implicitErr, err)
	})
}

func (r *request) listBindingsFromExchange() (any, error) {
	bindings, err := r.Engine.BindingsFrom(r.vhost(), r.exchange())
	if r.exchange() == "" {
		bindings, err = r.implicitBindings(r.vhost())
	}
	return r.viewBindings(r.vhost(), bindings), err
}

func (r *request) listBindingsToExchange() (any, error) {
	bindings, err := r.Engine.BindingsTo(r.vhost(), r.exchange(), true)
	return r.viewBindings(r.vhost(), bindings), err
}

func (r *request) listBindingsToQueue() (any, error) {
	bindings, err := r.bindingsTo(r.name(), false)
	return r.viewBindings(r.vhost(), bindings), err
}

func (r *request) bindingsTo(name string, isExchange bool) ([]catalog.Binding, error) {
	bindings, err := r.Engine.BindingsTo(r.vhost(), name, isExchange)
	if _, _, missing := r.Engine.Queue(r.vhost(), name); missing == nil && !isExchange {
		bindings = slices.Insert(bindings, 0, implicitBinding(name))
	}
	return bindings, err
}

// ends gives a binding between the two ends in the path.
func (r *request) ends() (catalog.Binding, error) {
	kind := r.parameters["kind"]
	if kind != "q" && kind != "e" {
		return catalog.Binding{}, errNotFound
	}
	return catalog.Binding{Source: r.exchange(), Destination: r.name(), ToExchange: kind == "e"}, nil
}

func (r *request) bindingsBetween() ([]catalog.Binding, error) {
	ends, err := r.ends()
	if err != nil {
		return nil, err
	}
	bindings, err := r.bindingsTo(ends.Destination, ends.ToExchange)
	return slices.DeleteFunc(bindings, func(b catalog.Binding) bool { return b.Source != ends.Source }), err
}

func (r *request) listBindingsBetween() (any, error) {
	bindings, err := r.bindingsBetween()
	return r.viewBindings(r.vhost(), bindings), err
}

// findBinding reads the properties key in the path, which clients also make up from a routing key.
func (r *request) findBinding() (catalog.Binding, error) {
	escaped, digest, _ := strings.Cut(r.parameters["properties"], "~")
	key, keyErr := url.QueryUnescape(escaped)
	bindings, err := r.bindingsBetween()
	for _, b := range bindings {
		if keyErr == nil && b.RoutingKey == key && b.ArgumentsDigest() == digest {
			return b, nil
		}
	}
	return catalog.Binding{}, cmp.Or(err, error(errNotFound))
}

func (r *request) getBinding() (any, error) {
	b, err := r.findBinding()
	return r.viewBinding(r.vhost(), &b), err
}

func (r *request) postBinding() (any, error) {
	var body bindingDefinition
	b, err := r.ends()
	if err := cmp.Or(err, r.decode(&body)); err != nil {
		return nil, err
	}
	b.RoutingKey, b.Arguments = body.RoutingKey, message.Table(body.Arguments)
	if err := r.connection.Bind(b); err != nil {
		return nil, err
	}
	escape := func(segment string) string { return strings.ReplaceAll(url.QueryEscape(segment), "+", "%20") }
	r.reply.Header().Set("Location", escape(b.Destination)+"/"+escape(propertiesKey(&b)))
	return response{status: http.StatusCreated}, nil
}

func (r *request) deleteBinding() (any, error) {
	b, err := r.findBinding()
	if err != nil {
		return nil, err
	}
	return deleteResult(r.connection.Unbind(b))
}

func (r *request) replaceBinding() (any, error) {
	var body struct {
		Old importDefinition `json:"old"`
		New importDefinition `json:"new"`
	}
	invalid := r.decode(&body, "old", "new")
	if invalid == nil && (body.Old.SourceVhost != "" || body.New.SourceVhost != "") {
		return nil, r.replaceImport(&body.Old, &body.New)
	}
	c, err := r.Engine.ConnectForRequest(r.identity, r.vhost())
	if err := cmp.Or(err, invalid); err != nil {
		return nil, err
	}
	old, oldErr := body.Old.spec()
	replacement, err := body.New.spec()
	if err := cmp.Or(oldErr, err); err != nil {
		return nil, err
	}
	return nil, c.ReplaceBinding(old, replacement)
}
