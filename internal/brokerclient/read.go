package brokerclient

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
)

// reader reads the objects of one kind.
type reader struct {
	read      func(context.Context, *Client, Key) ([]Object, error)
	list      func(context.Context, *Client) ([]Object, error)
	unmarshal func([]byte) (Object, error)
	// timeBound says that the objects may change while the broker's replies stay the same.
	timeBound bool
}

var readers = map[Kind]reader{}

// registerCollection is for a kind that the management API has at COLLECTION/[VHOST/]NAME, and lists at COLLECTION.
func registerCollection[T Object](kind Kind, collection, listQuery string) {
	readers[kind] = reader{
		read: func(ctx context.Context, c *Client, key Key) ([]Object, error) {
			if key.Vhost == "" {
				return readOne[T](ctx, c, path(collection, key.Name))
			}
			return readOne[T](ctx, c, path(collection, key.Vhost, key.Name))
		},
		list: func(ctx context.Context, c *Client) ([]Object, error) {
			return readAll[T](ctx, c, path(collection)+listQuery)
		},
		unmarshal: unmarshal[T],
	}
}

// Read gives the objects in the key's group: one or none, or for a binding all with those ends and
// that routing key, or all of a user's topic permissions in the vhost.
// It reads over HTTP, which never renews a queue's expiry.
func (c *Client) Read(ctx context.Context, key Key) ([]Object, error) {
	r, known := readers[key.Kind]
	if !known {
		return nil, fmt.Errorf("%q is not a kind of object", key.Kind)
	}
	objects, err := r.read(ctx, c, key)
	return slices.DeleteFunc(objects, func(o Object) bool { return o.Key().Group() != key.Group() }), ignoreNotFound(err)
}

// List gives every object on the broker, each after those that it depends on. The default exchange's
// implicit bindings are left out.
func (c *Client) List(ctx context.Context) (all []Object, err error) {
	for _, kind := range kindsInOrder() {
		objects, err := readers[kind].list(ctx, c)
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}

// kindsInOrder gives each kind after those that it depends on.
func kindsInOrder() []Kind {
	return slices.SortedFunc(maps.Keys(readers), func(a, b Kind) int {
		return cmp.Or(len(Key{Kind: a}.Dependencies())-len(Key{Kind: b}.Dependencies()), cmp.Compare(a, b))
	})
}

func readOne[T Object](ctx context.Context, c *Client, route string) ([]Object, error) {
	var object T
	if err := c.get(ctx, route, &object); err != nil {
		return nil, err
	}
	return []Object{object}, nil
}

func readAll[T Object](ctx context.Context, c *Client, route string) ([]Object, error) {
	objects := []Object{}
	if err := getEach(ctx, c, route, func(item T) { objects = append(objects, item) }); err != nil {
		return nil, err
	}
	return objects, nil
}
