package routing

// sparse is a map that needs no memory of its own, and no hashing, while it has one entry,
// as most nodes of a trie do. The zero V means absent, and the zero sparse is empty.
type sparse[K, V comparable] struct {
	key   K
	value V
	more  map[K]V
}

func (m *sparse[K, V]) empty() bool {
	var absent V
	return m.value == absent && m.more == nil
}

func (m *sparse[K, V]) get(key K) V {
	if m.more == nil && m.key == key {
		return m.value
	}
	return m.more[key]
}

// getBytes is get without making a string of the key.
func getBytes[V comparable](m *sparse[string, V], key []byte) (value V) {
	if m.more != nil {
		return m.more[string(key)]
	}
	if m.key == string(key) {
		return m.value
	}
	return value
}

// set removes the entry if value is zero.
func (m *sparse[K, V]) set(key K, value V) {
	var absent V
	switch {
	case value == absent:
		delete(m.more, key)
		if len(m.more) == 0 && (m.more != nil || m.key == key) {
			*m = sparse[K, V]{}
		}
	case m.more != nil:
		m.more[key] = value
	case m.value == absent || m.key == key:
		m.key, m.value = key, value
	default:
		*m = sparse[K, V]{more: map[K]V{m.key: m.value, key: value}}
	}
}

// ensure gives the value under key, after adding a new one if there is none.
func ensure[K comparable, V any](m *sparse[K, *V], key K) *V {
	value := m.get(key)
	if value == nil {
		value = new(V)
		m.set(key, value)
	}
	return value
}
