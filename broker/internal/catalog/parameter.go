package catalog

import (
	"encoding/json"
	"fmt"
)

// The global parameters that mean something to the broker. Both are text.
const (
	ClusterName = "cluster_name"
	// ClusterID is chosen once, for a new data folder.
	ClusterID = "internal_cluster_id"
)

// Parameter is a value that the broker keeps for its users, outside any vhost.
type Parameter struct {
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value"`
}

// Key implements Record.
func (p Parameter) Key() string { return KindParameter.Key(p.Name) }

// Validate says why the parameter could not be stored.
func (p Parameter) Validate() error {
	if !json.Valid(p.Value) {
		return fmt.Errorf("the parameter '%s' has no value", p.Name)
	}
	if (p.Name == ClusterName || p.Name == ClusterID) && (p.Text() == "" || CheckName("", p.Text()) != nil) {
		return fmt.Errorf("the value of '%s' must be a string of 1 to 255 bytes", p.Name)
	}
	return CheckRequiredName("parameter name", p.Name)
}

// Text gives the value, or "" for a value that is not a string.
func (p Parameter) Text() (text string) {
	_ = json.Unmarshal(p.Value, &text)
	return text
}
