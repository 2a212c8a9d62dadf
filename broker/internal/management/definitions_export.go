package management

import (
	"cmp"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
)

// topologyExport has the sections that an export of one vhost has too.
type topologyExport struct {
	RabbitVersion   string `json:"rabbit_version"`
	RabbitMQVersion string `json:"rabbitmq_version"`
	ProductName     string `json:"product_name"`
	ProductVersion  string `json:"product_version"`
	Format          string `json:"rabbitmq_definition_format"`

	Parameters []parameterDefinition[any] `json:"parameters"`
	Policies   []policyDefinition         `json:"policies"`
	Queues     []queueDefinition          `json:"queues"`
	Exchanges  []exchangeDefinition       `json:"exchanges"`
	Bindings   []bindingDefinition        `json:"bindings"`

	ends map[end]bool
}

// end is an exchange or a queue that a binding in an export may name.
type end struct{ kind, vhost, name string }

type brokerExport struct {
	topologyExport
	Users            []userDefinition       `json:"users"`
	Vhosts           []vhostDefinition      `json:"vhosts"`
	Permissions      []auth.Permission      `json:"permissions"`
	TopicPermissions []auth.TopicPermission `json:"topic_permissions"`
	GlobalParameters []catalog.Parameter    `json:"global_parameters"`
	Imports          []importDefinition     `json:"warren_imports,omitempty"`
}

func (r *request) exportDefinitions() (any, error) {
	topology, err := r.exportTopology()
	if _, single := r.parameters["vhost"]; single {
		topology.forgetVhost()
		return topology, err
	}
	vhosts, vhostsErr := r.vhosts()
	permissions, permissionsErr := r.permissions()
	topics, topicsErr := r.topicPermissions()
	// RabbitMQ would take on this broker's identity with it.
	parameters := slices.DeleteFunc(r.Engine.Parameters(), func(p catalog.Parameter) bool { return p.Name == catalog.ClusterID })
	imports, importsErr := r.Engine.Imports("")
	imports = slices.DeleteFunc(imports, topology.lacksAnEnd)
	return brokerExport{
		topology, mapSlice(r.Engine.Users(), defineUser), mapSlice(vhosts, defineVhost),
		orEmpty(permissions), orEmpty(topics), orEmpty(parameters), mapSlice(imports, defineImport),
	}, cmp.Or(err, vhostsErr, permissionsErr, topicsErr, importsErr)
}

// lacksAnEnd finds a binding whose end has come or gone during the export. A load would refuse it.
func (t *topologyExport) lacksAnEnd(i catalog.Import) bool {
	return !t.ends[end{toExchange, i.SourceVhost, i.Source}] || !t.ends[end{i.DestinationKind(), i.Vhost, i.Destination}]
}

// exportTopology leaves out what every vhost has, and what lasts only as long as a connection.
func (r *request) exportTopology() (topologyExport, error) {
	parameters, parametersErr := r.runtimeParameters()
	policies, policiesErr := regularPolicies.read(r)
	operators, operatorsErr := operatorPolicies.read(r)
	for _, p := range operators {
		vhost, name := p.Vhost, p.Name
		p.Vhost, p.Name = "", ""
		parameters = append(parameters, parameterDefinition[any]{Component: operatorPolicyComponent, Vhost: vhost, Name: name, Value: p})
	}
	export := topologyExport{
		engine.RabbitMQVersion, engine.RabbitMQVersion, productName, r.Node.Version, "cluster",
		parameters, policies, []queueDefinition{}, []exchangeDefinition{}, nil, map[end]bool{},
	}
	bindings, err := collectFromVhosts(r, func(vhost string) ([]bindingDefinition, error) { return export.addVhost(r.Engine, vhost) })
	export.Bindings = orEmpty(bindings)
	return export, cmp.Or(parametersErr, policiesErr, operatorsErr, err)
}

// addVhost adds a vhost's queues and exchanges, and gives the bindings between them.
func (t *topologyExport) addVhost(e *engine.Engine, vhost string) ([]bindingDefinition, error) {
	queues, queuesErr := e.Queues(vhost)
	exchanges, exchangesErr := e.Exchanges(vhost)
	bindings, err := e.Bindings(vhost)
	for i := range queues {
		if q := &queues[i]; !q.Exclusive {
			t.Queues, t.ends[end{toQueue, vhost, q.Name}] = append(t.Queues, defineQueue(q)), true
		}
	}
	for i := range exchanges {
		x := &exchanges[i]
		if t.ends[end{toExchange, vhost, x.Name}] = true; x.Name != "" && !strings.HasPrefix(x.Name, "amq.") {
			t.Exchanges = append(t.Exchanges, defineExchange(x))
		}
	}
	bindings = slices.DeleteFunc(bindings, func(b catalog.Binding) bool {
		return t.lacksAnEnd(catalog.Import{Vhost: vhost, SourceVhost: vhost, Binding: b})
	})
	return mapSlice(bindings, func(b *catalog.Binding) bindingDefinition { return defineBinding(vhost, b) }), cmp.Or(queuesErr, exchangesErr, err)
}

// forgetVhost makes it an export of one vhost, which can be imported into any.
func (t *topologyExport) forgetVhost() {
	t.Format = "single_virtual_host"
	for i := range t.Parameters {
		t.Parameters[i].Vhost = ""
	}
	for i := range t.Policies {
		t.Policies[i].Vhost = ""
	}
	for i := range t.Queues {
		t.Queues[i].Vhost = ""
	}
	for i := range t.Exchanges {
		t.Exchanges[i].Vhost = ""
	}
	for i := range t.Bindings {
		t.Bindings[i].Vhost = ""
	}
}
