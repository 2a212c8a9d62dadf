package engine

import (
	"encoding/json"
	"maps"
	"slices"
)

// The global parameters that mean something to the broker. Both are text.
const (
	ClusterName = "cluster_name"
	// ClusterID is drawn once, for a new data folder.
	ClusterID = "internal_cluster_id"
)

// Parameter is a value that the broker keeps for its users, outside any vhost.
type Parameter struct {
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value"`
}

// Validate says why the parameter could not be stored.
func (p Parameter) Validate() error {
	if !json.Valid(p.Value) {
		return refuse(Precondition, "the parameter '%s' has no value", p.Name)
	}
	if (p.Name == ClusterName || p.Name == ClusterID) && (p.text() == "" || checkName("", p.text()) != nil) {
		return refuse(Precondition, "the value of '%s' must be a string of 1 to 255 bytes", p.Name)
	}
	return checkGivenName("parameter name", p.Name)
}

// text gives "" for a value that is not a string.
func (p Parameter) text() (text string) {
	_ = json.Unmarshal(p.Value, &text)
	return text
}

// PutParameter sets a global parameter.
func (e *Engine) PutParameter(by string, p Parameter) (created bool, err error) {
	if err := p.Validate(); err != nil {
		return false, err
	}
	err = e.administer(func() (CommitIndex, error) {
		_, exists := e.parameters[p.Name]
		created = !exists
		return e.putParameter(by, p), nil
	})
	return created, err
}

func (e *Engine) putParameter(by string, p Parameter) CommitIndex {
	e.parameters[p.Name] = p
	e.events.emit("parameter.set", by, func() fields { return fields{"component": "global", "name": p.Name} })
	tx := e.store.Begin()
	tx.Put(catalogKey(kindParameter, p.Name), encodeRecord(p))
	return tx.End()
}

// DeleteParameter removes a global parameter.
func (e *Engine) DeleteParameter(by, name string) error {
	return e.administer(func() (CommitIndex, error) {
		if _, exists := e.parameters[name]; !exists {
			return 0, refuse(NotFound, "parameter '%s' not found", name)
		}
		delete(e.parameters, name)
		e.events.emit("parameter.cleared", by, func() fields { return fields{"component": "global", "name": name} })
		tx := e.store.Begin()
		tx.Delete(catalogKey(kindParameter, name))
		return tx.End(), nil
	})
}

// Parameters gives the global parameters, sorted by name.
func (e *Engine) Parameters() (parameters []Parameter) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	for _, name := range slices.Sorted(maps.Keys(e.parameters)) {
		parameters = append(parameters, e.parameters[name])
	}
	return parameters
}

// TextParameter gives a global parameter that is a string, or else the fallback.
func (e *Engine) TextParameter(name, fallback string) string {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if text := e.parameters[name].text(); text != "" {
		return text
	}
	return fallback
}
