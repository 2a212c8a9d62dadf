package management

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/warrenmq/warren/broker/internal/catalog"
)

// The components of RabbitMQ's runtime parameters that Warren has. All but shovels are changed by routes of their own.
const (
	shovelComponent         = "shovel"
	limitsComponent         = "vhost-limits"
	operatorPolicyComponent = "operator_policy"
)

type parameterDefinition[Value any] struct {
	Component string `json:"component"`
	Vhost     string `json:"vhost,omitempty"`
	Name      string `json:"name"`
	Value     Value  `json:"value"`
	// User is the one whose rights a shovel has.
	User *string `json:"warren_user,omitempty"`
}

func unsupportedComponent(component string) error {
	return badRequest("the runtime parameter component %q is not supported", component)
}

func (r *request) runtimeParameters() ([]parameterDefinition[any], error) {
	limits, err := r.vhostLimits()
	all := mapSlice(limits, func(l *limitsView) parameterDefinition[any] {
		return parameterDefinition[any]{Component: limitsComponent, Vhost: l.Vhost, Name: "limits", Value: l.Value}
	})
	shovels, shovelsErr := r.shovelParameters(r.user.HasTag(adminTags...))
	return slices.DeleteFunc(append(all, shovels...), func(p parameterDefinition[any]) bool {
		return !r.pathMatches("component", p.Component) || !r.pathMatches("name", p.Name)
	}), cmp.Or(err, shovelsErr)
}

func (r *request) changeParameter() (any, error) {
	switch component := r.parameters["component"]; {
	case component == shovelComponent && r.http.Method == http.MethodDelete:
		return r.deleteShovel()
	case component == shovelComponent:
		return r.putShovel()
	case component == limitsComponent || component == operatorPolicyComponent:
		return nil, badRequest("change these under /api/vhost-limits and /api/operator-policies")
	case r.http.Method == http.MethodDelete:
		return nil, errNotFound
	default:
		return nil, unsupportedComponent(component)
	}
}

func (r *request) globalParameters() ([]catalog.Parameter, error) {
	return slices.DeleteFunc(r.Engine.Parameters(), func(p catalog.Parameter) bool { return !r.pathMatches("name", p.Name) }), nil
}

func (r *request) putGlobalParameter() (any, error) {
	var p catalog.Parameter
	if err := r.decode(&p, "value"); err != nil {
		return nil, err
	}
	p.Name = r.name()
	return putResult(r.Engine.PutParameter(r.user.Name, p))
}

func (r *request) deleteGlobalParameter() (any, error) {
	return nil, r.Engine.DeleteParameter(r.user.Name, r.name())
}

func (r *request) clusterName() string {
	return r.Engine.ClusterName(r.Node.ClusterName())
}

// clusterTags gives the global parameter of that name, if it is an object.
func (r *request) clusterTags() object {
	for _, p := range r.Engine.Parameters() {
		var tags object
		if p.Name == "cluster_tags" && json.Unmarshal(p.Value, &tags) == nil && tags != nil {
			return tags
		}
	}
	return object{}
}

func (r *request) getClusterName() (any, error) {
	return map[string]string{"name": r.clusterName()}, nil
}

func (r *request) putClusterName() (any, error) {
	var body struct {
		Name json.RawMessage `json:"name"`
	}
	if err := r.decode(&body, "name"); err != nil {
		return nil, err
	}
	_, err := r.Engine.PutParameter(r.user.Name, catalog.Parameter{Name: catalog.ClusterName, Value: body.Name})
	return nil, err
}
