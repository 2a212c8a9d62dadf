package brokerclient

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
)

// queueColumns spares the broker the statistics that nobody here reads.
const queueColumns = "?columns=vhost,name,type,durable,auto_delete,exclusive,arguments,messages,consumers,messages_parked,policy"

// Read gives the objects in the key's group: one or none, or for a binding all with those ends and
// that routing key. It reads over HTTP, which never renews a queue's expiry.
func (c *Client) Read(ctx context.Context, key Key) ([]Object, error) {
	objects, err := c.read(ctx, key)
	return slices.DeleteFunc(objects, func(o Object) bool { return o.Key().Group() != key.Group() }), ignoreNotFound(err)
}

func (c *Client) read(ctx context.Context, key Key) ([]Object, error) {
	switch key.Kind {
	case KindVhost:
		return c.readVhost(ctx, key.Name)
	case KindUser:
		return readOne[User](ctx, c, path("users", key.Name))
	case KindPermission:
		return readOne[Permission](ctx, c, path("permissions", key.Vhost, key.Name))
	case KindPolicy:
		return readOne[Policy](ctx, c, path("policies", key.Vhost, key.Name))
	case KindExchange:
		return readOne[Exchange](ctx, c, path("exchanges", key.Vhost, key.Name))
	case KindQueue:
		return readOne[Queue](ctx, c, path("queues", key.Vhost, key.Name))
	case KindBinding:
		if key.IsImport() {
			return c.readImports(ctx, importsPath(key.Vhost)+"?destination="+url.QueryEscape(key.Destination))
		}
		return c.readBindings(ctx, bindingsPath(key))
	default:
		return nil, fmt.Errorf("%q is not a kind of object", key.Kind)
	}
}

// List gives every object on the broker, each after those that it needs. The default exchange's
// implicit bindings are left out.
func (c *Client) List(ctx context.Context) ([]Object, error) {
	var all []Object
	for _, list := range []func() ([]Object, error){
		func() ([]Object, error) { return c.listVhosts(ctx) },
		func() ([]Object, error) { return readAll[User](ctx, c, path("users")) },
		func() ([]Object, error) { return readAll[Permission](ctx, c, path("permissions")) },
		func() ([]Object, error) { return readAll[Policy](ctx, c, path("policies")) },
		func() ([]Object, error) { return readAll[Exchange](ctx, c, path("exchanges")+"?disable_stats=true") },
		func() ([]Object, error) { return readAll[Queue](ctx, c, path("queues")+queueColumns) },
		func() ([]Object, error) { return c.readBindings(ctx, path("bindings")) },
		func() ([]Object, error) { return c.readImports(ctx, path("warren", "imports")) },
	} {
		objects, err := list()
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}

// Queues gives the queues of one vhost.
func (c *Client) Queues(ctx context.Context, vhost string) ([]Queue, error) {
	var queues []Queue
	err := c.call(ctx, listTimeout, http.MethodGet, path("queues", vhost)+queueColumns, nil, &queues)
	return queues, ignoreNotFound(err)
}

func (c *Client) readVhost(ctx context.Context, name string) ([]Object, error) {
	var vhost Vhost
	err := c.get(ctx, path("vhosts", name), &vhost)
	if err == nil {
		vhost.Limits, err = c.readLimits(ctx, path("vhost-limits", name))
	}
	if err != nil {
		return nil, err
	}
	return []Object{vhost}, nil
}

func (c *Client) listVhosts(ctx context.Context) ([]Object, error) {
	var entries []limitsEntry
	if err := c.get(ctx, path("vhost-limits"), &entries); err != nil {
		return nil, err
	}
	limits := map[string]Limits{}
	for _, entry := range entries {
		limits[entry.Vhost] = entry.Value
	}
	vhosts, err := readAll[Vhost](ctx, c, path("vhosts"))
	for i, object := range vhosts {
		vhost := object.(Vhost)
		vhost.Limits = limits[vhost.Name]
		vhosts[i] = vhost
	}
	return vhosts, err
}

func (c *Client) readBindings(ctx context.Context, route string) ([]Object, error) {
	bindings, err := readAll[Binding](ctx, c, route)
	return slices.DeleteFunc(bindings, func(o Object) bool { return o.(Binding).Source == "" }), err
}

func readOne[T Object](ctx context.Context, c *Client, route string) ([]Object, error) {
	var object T
	if err := c.get(ctx, route, &object); err != nil {
		return nil, err
	}
	return []Object{object}, nil
}

func readAll[T Object](ctx context.Context, c *Client, route string) ([]Object, error) {
	var items []T
	if err := c.call(ctx, listTimeout, http.MethodGet, route, nil, &items); err != nil {
		return nil, err
	}
	objects := make([]Object, len(items))
	for i, item := range items {
		objects[i] = item
	}
	return objects, nil
}
