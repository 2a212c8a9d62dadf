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
}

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
	return brokerExport{
		topology, mapSlice(r.Engine.Users(), defineUser), mapSlice(vhosts, defineVhost),
		orEmpty(permissions), orEmpty(topics), orEmpty(parameters), mapSlice(topology.between(imports), defineImport),
	}, cmp.Or(err, vhostsErr, permissionsErr, topicsErr, importsErr)
}

// between leaves out the imports with an end that came too late for the export, since a load would refuse them.
func (t *topologyExport) between(imports []catalog.Import) []catalog.Import {
	type end struct{ kind, vhost, name string }
	ends := map[end]bool{}
	for i := 0; i < len(t.Queues) && len(imports) > 0; i++ {
		ends[end{toQueue, t.Queues[i].Vhost, t.Queues[i].Name}] = true
	}
	for i := 0; i < len(t.Exchanges) && len(imports) > 0; i++ {
		ends[end{toExchange, t.Exchanges[i].Vhost, t.Exchanges[i].Name}] = true
	}
	return slices.DeleteFunc(imports, func(i catalog.Import) bool {
		hasSource := ends[end{toExchange, i.SourceVhost, i.Source}] || strings.HasPrefix(i.Source, "amq.")
		return !hasSource || !ends[end{toQueue, i.Vhost, i.Destination}]
	})
}

// exportTopology leaves out what every vhost has, and what lasts only as long as a connection.
func (r *request) exportTopology() (topologyExport, error) {
	parameters, limitsErr := r.limitParameters()
	policies, policiesErr := regularPolicies.read(r)
	operators, operatorsErr := operatorPolicies.read(r)
	for _, p := range operators {
		vhost, name := p.Vhost, p.Name
		p.Vhost, p.Name = "", ""
		parameters = append(parameters, parameterDefinition[any]{operatorPolicyComponent, vhost, name, p})
	}
	export := topologyExport{
		engine.RabbitMQVersion, engine.RabbitMQVersion, productName, r.Node.Version, "cluster",
		parameters, policies, []queueDefinition{}, []exchangeDefinition{}, nil,
	}
	bindings, err := collectFromVhosts(r, func(vhost string) ([]bindingDefinition, error) { return export.addVhost(r.Engine, vhost) })
	export.Bindings = orEmpty(bindings)
	return export, cmp.Or(limitsErr, policiesErr, operatorsErr, err)
}

// addVhost adds a vhost's queues and exchanges, and gives the bindings between them. It leaves out
// one whose end has come or gone meanwhile, since an import would refuse it.
func (t *topologyExport) addVhost(e *engine.Engine, vhost string) ([]bindingDefinition, error) {
	queues, queuesErr := e.Queues(vhost)
	exchanges, exchangesErr := e.Exchanges(vhost)
	bindings, err := e.Bindings(vhost)
	type end struct {
		name       string
		isExchange bool
	}
	ends := map[end]bool{}
	for i := range queues {
		if q := &queues[i]; !q.Exclusive {
			t.Queues, ends[end{q.Name, false}] = append(t.Queues, defineQueue(q)), true
		}
	}
	for i := range exchanges {
		x := &exchanges[i]
		if ends[end{x.Name, true}] = true; x.Name != "" && !strings.HasPrefix(x.Name, "amq.") {
			t.Exchanges = append(t.Exchanges, defineExchange(x))
		}
	}
	bindings = slices.DeleteFunc(bindings, func(b catalog.Binding) bool {
		return !ends[end{b.Source, true}] || !ends[end{b.Destination, b.ToExchange}]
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
