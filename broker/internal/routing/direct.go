package routing

// directIndex finds the bindings whose key is the message's, byte for byte.
type directIndex[T any] struct{ byKey sparse[string, list[T]] }

func (d *directIndex[T]) add(key string, binding *link[T]) {
	bindings := d.byKey.get(key)
	bindings.push(binding)
	d.byKey.set(key, bindings)
}

func (d *directIndex[T]) remove(key string, binding *link[T]) {
	bindings := d.byKey.get(key)
	bindings.remove(binding)
	d.byKey.set(key, bindings)
}

func (d *directIndex[T]) match(key []byte, s *search[T]) { s.add(getBytes(&d.byKey, key)) }
