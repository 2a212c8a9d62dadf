package management

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"sync"

	"github.com/warrenmq/warren/broker/internal/catalog"
)

const (
	// maxMarksBytes is room for about 300,000 objects in a set.
	maxMarksBytes = 64 << 20
	maxMarkSets   = 1000
)

// marks says which Kubernetes resource manages which object, as operators last told. They are only
// for show, so they are kept in memory alone: an operator tells them again whenever it connects.
// Several Broker resources may lead to one broker, so each has a set of its own.
type marks struct {
	mu       sync.RWMutex // guards the rest
	sets     map[string]markSet
	managers map[markKey]mark // all the sets together
}

type mark struct {
	ManagedBy string   `json:"managed_by"`
	ExportTo  []string `json:"export_to"`
}

type markSet struct {
	managers map[markKey]mark
	digest   string // of the request that gave it
}

// markKey has only the first three fields for a queue or an exchange. For a binding, name is the source.
type markKey struct {
	kind, vhost, name string
	destination       string
	toExchange        bool
	properties        string
	sourceVhost       string // of an import
}

func bindingMarkKey(vhost string, b *catalog.Binding) markKey {
	return markKey{"binding", vhost, b.Source, b.Destination, b.ToExchange, propertiesKey(b), ""}
}

func importMarkKey(i *catalog.Import) markKey {
	key := bindingMarkKey(i.Vhost, &i.Binding)
	key.sourceVhost = i.SourceVhost
	return key
}

func (m *marks) managerOf(key markKey) string { return m.of(key).ManagedBy }

func (m *marks) of(key markKey) mark {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.managers[key]
}

// replace forgets a set that is empty.
func (m *marks) replace(name string, set markSet) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.sets, name)
	switch {
	case len(set.managers) == 0:
	case len(m.sets) == maxMarkSets:
		return badRequest("the broker has %d sets of marks, which is the limit", maxMarkSets)
	case m.sets == nil:
		m.sets = map[string]markSet{name: set}
	default:
		m.sets[name] = set
	}
	m.managers = map[markKey]mark{}
	for _, each := range m.sets {
		maps.Copy(m.managers, each.managers)
	}
	return nil
}

// getMarks lets an operator see whether it has anything new to tell.
func (r *request) getMarks() (any, error) {
	r.marks.mu.RLock()
	defer r.marks.mu.RUnlock()
	return object{"sha256": r.marks.sets[r.name()].digest}, nil
}

func (r *request) putMarks() (any, error) {
	var body struct {
		Objects []struct {
			importDefinition
			Kind string `json:"kind"`
			Name string `json:"name"`
			mark
		} `json:"objects"`
	}
	text, err := r.read(maxMarksBytes)
	if err := cmp.Or(err, decodeObject(text, &body, "objects")); err != nil {
		return nil, err
	}
	managers := make(map[markKey]mark, len(body.Objects))
	for _, o := range body.Objects {
		switch o.Kind {
		case toQueue, toExchange:
			managers[markKey{kind: o.Kind, vhost: o.Vhost, name: o.Name}] = o.mark
		case "binding":
			b, err := o.spec()
			if err != nil {
				return nil, err
			}
			managers[importMarkKey(&catalog.Import{Vhost: o.Vhost, SourceVhost: o.SourceVhost, Binding: b})] = o.mark
		default:
			return nil, badRequest("kind is %.40q, and must be queue, exchange or binding", o.Kind)
		}
	}
	digest := sha256.Sum256(text)
	return nil, r.marks.replace(r.name(), markSet{managers, hex.EncodeToString(digest[:])})
}
