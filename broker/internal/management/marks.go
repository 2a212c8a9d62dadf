package management

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"

	"github.com/warrenmq/warren/broker/internal/engine"
)

// maxMarksBytes is room for about 300,000 objects.
const maxMarksBytes = 64 << 20

// marks says which Kubernetes resource manages which object, as the operator last told. They are only
// for show, so they are kept in memory alone: the operator tells them again whenever it connects.
// A value is replaced whole and never changed.
type marks struct {
	managers map[markKey]string
	digest   string // of the request that gave them
}

// markKey has only the first three fields for a queue or an exchange. For a binding, name is the source.
type markKey struct {
	kind, vhost, name string
	destination       string
	toExchange        bool
	properties        string
}

func bindingMarkKey(vhost string, b *engine.Binding) markKey {
	return markKey{"binding", vhost, b.Source, b.Destination, b.ToExchange, propertiesKey(b)}
}

func (r *request) managerOf(key markKey) string {
	if m := r.marks.Load(); m != nil {
		return m.managers[key]
	}
	return ""
}

// getMarks lets the operator see whether it has anything new to tell.
func (r *request) getMarks() (any, error) {
	return object{"sha256": cmp.Or(r.marks.Load(), &marks{}).digest}, nil
}

func (r *request) putMarks() (any, error) {
	var body struct {
		Objects []struct {
			bindingDefinition
			Kind      string `json:"kind"`
			Name      string `json:"name"`
			ManagedBy string `json:"managed_by"`
		} `json:"objects"`
	}
	text, err := r.read(maxMarksBytes)
	if err := cmp.Or(err, decodeObject(text, &body, "objects")); err != nil {
		return nil, err
	}
	managers := make(map[markKey]string, len(body.Objects))
	for _, o := range body.Objects {
		switch o.Kind {
		case toQueue, toExchange:
			managers[markKey{kind: o.Kind, vhost: o.Vhost, name: o.Name}] = o.ManagedBy
		case "binding":
			b, err := o.spec()
			if err != nil {
				return nil, err
			}
			managers[bindingMarkKey(o.Vhost, &b)] = o.ManagedBy
		default:
			return nil, badRequest("kind is %.40q, and must be queue, exchange or binding", o.Kind)
		}
	}
	digest := sha256.Sum256(text)
	r.marks.Store(&marks{managers, hex.EncodeToString(digest[:])})
	return nil, nil
}
