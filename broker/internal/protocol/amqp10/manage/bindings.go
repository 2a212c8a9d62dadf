package manage

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/convert"
)

func (n *Node) bind(body codec.Value) error {
	var b catalog.Binding
	err := properties{"source": &b.Source, "destination_queue": &b.Destination, "destination_exchange": &b.Destination,
		"binding_key": &b.RoutingKey, "arguments": &b.Arguments}.read("binding", body)
	if err != nil {
		return err
	}
	b.ToExchange = body.Get("destination_exchange") != nil
	if body.Get("source") == nil || b.ToExchange == (body.Get("destination_queue") != nil) {
		return fail(http.StatusBadRequest, "a binding needs a source, and either a destination_queue or a destination_exchange")
	}
	if err := checkEnds(b); err != nil {
		return err
	}
	return n.Conn.Bind(b)
}

func checkEnds(b catalog.Binding) error {
	if b.HasDefaultExchange() {
		return errDefaultExchange
	}
	return cmp.Or(checkName("exchange", b.Source), checkName(b.DestinationKind(), b.Destination))
}

// listBindings tells a client the locations of bindings with arguments, which it needs to remove one.
func (n *Node) listBindings(query string) (response, error) {
	fields, err := url.ParseQuery(query)
	like, ok := bindingOf(fields)
	if err != nil || !ok {
		return response{}, fail(http.StatusBadRequest, "bad query %.255q: it must be src=EXCHANGE&dstq=QUEUE&key=KEY, or have dste=EXCHANGE", query)
	}
	found, err := n.bindingsLike(like)
	var items codec.Encoder
	for _, b := range found {
		pairs := appendString(codec.Encoder{}.String("source"), b.Source)
		pairs = appendString(pairs.String("destination_"+b.DestinationKind()), b.Destination)
		pairs = appendString(pairs.String("binding_key"), b.RoutingKey)
		items = items.Map(convert.AppendMap(pairs.String("arguments"), b.Arguments).String("location").String(locationOf(b)))
		if len(items) > maxListBytes {
			return response{}, fail(http.StatusBadRequest, "the bindings with these ends and this key are over %d bytes: use the HTTP API", maxListBytes)
		}
	}
	return response{http.StatusOK, codec.Encoder{}.List(items)}, err
}

const maxListBytes = 1 << 20

// bindingOf reads the ends and the key from a query or a location.
func bindingOf(fields url.Values) (b catalog.Binding, ok bool) {
	b = catalog.Binding{Source: fields.Get("src"), Destination: fields.Get("dstq") + fields.Get("dste"), ToExchange: fields.Has("dste"), RoutingKey: fields.Get("key")}
	return b, fields.Has("src") && fields.Has("key") && b.ToExchange != fields.Has("dstq")
}

// bindingsLike gives those that differ from this one at most in their arguments.
func (n *Node) bindingsLike(like catalog.Binding) ([]catalog.Binding, error) {
	if like.HasDefaultExchange() {
		return nil, nil
	}
	if err := n.Conn.CheckExchange(like.Source); err != nil && engine.KindOf(err) != engine.NotFound {
		return nil, err
	}
	all, err := n.Engine.BindingsTo(n.Vhost, like.Destination, like.ToExchange)
	return slices.DeleteFunc(all, func(b catalog.Binding) bool { return b.Source != like.Source || b.RoutingKey != like.RoutingKey }), err
}

func locationOf(b catalog.Binding) string {
	return "/bindings/src=" + convert.Escape(b.Source) + ";dst" + b.DestinationKind()[:1] + "=" + convert.Escape(b.Destination) +
		";key=" + convert.Escape(b.RoutingKey) + ";args=" + b.ArgumentsDigest()
}

// unbind takes the last segment of a location, still percent-encoded.
func (n *Node) unbind(segment string) error {
	fields := url.Values{}
	for field := range strings.SplitSeq(segment, ";") {
		name, escaped, _ := strings.Cut(field, "=")
		value, _ := url.PathUnescape(escaped) // the whole segment has been checked
		fields.Set(name, value)
	}
	b, ok := bindingOf(fields)
	if !ok || len(fields) != 4 || !fields.Has("args") {
		return fail(http.StatusBadRequest, "bad binding path segment %.255q: it must be src=EXCHANGE;dstq=QUEUE;key=KEY;args=DIGEST", segment)
	}
	if err := checkEnds(b); err != nil {
		return err
	}
	if digest := fields.Get("args"); digest != "" {
		found, err := n.bindingsLike(b)
		at := slices.IndexFunc(found, func(b catalog.Binding) bool { return b.ArgumentsDigest() == digest })
		if at < 0 {
			return err
		}
		b = found[at]
	}
	_, err := n.Conn.Unbind(b)
	return err
}
