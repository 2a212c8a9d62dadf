package engine

import (
	"fmt"
	"testing"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/internal/arguments"
)

func TestEditingAnExchangeDoesNoWorkForEachBinding(t *testing.T) {
	const bindings = 2000
	r := startRig(t)
	_, err := r.connection.DeclareExchange(catalog.Exchange{Name: "x", Type: arguments.Topic})
	must(t, err)
	r.declare(t, "q", nil)
	for i := range bindings {
		must(t, r.connection.Bind(catalog.Binding{Source: "x", Destination: "q", RoutingKey: fmt.Sprint("orders.", i)}))
	}
	args := tableOf(t, fields{arguments.AlternateExchange: "spare"})
	if allocations := testing.AllocsPerRun(1, func() { must(t, r.connection.EditExchange("x", args)) }); allocations >= bindings {
		t.Errorf("an edit makes %v allocations under the vhost's lock", allocations)
	}
}

func TestAnEditKeepsTheTypeOfAParkedQuorumQueue(t *testing.T) {
	r := startRig(t)
	r.declare(t, arguments.ParkedQueue, fields{arguments.QueueType: arguments.Quorum})
	must(t, r.connection.EditQueue(arguments.ParkedQueue, tableOf(t, fields{arguments.MaxLength: 5})))
	if settings := r.queue(arguments.ParkedQueue).Settings; settings.Type != arguments.Quorum || settings.MaxLength != 5 {
		t.Errorf("the settings are %+v", settings)
	}
}
