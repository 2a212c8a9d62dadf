package controllers_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker"
)

// awaitMarks waits until the world's vhost has marks from exactly these resources, given as kind and name.
func (w *world) awaitMarks(resources ...string) {
	w.Helper()
	w.await("marks", resources, func() any {
		var managers []string
		for _, collection := range []string{"exchanges", "queues", "bindings"} {
			for _, object := range w.list(collection+"/%s", w.vhost) {
				if manager, marked := object["managed_by"].(string); marked {
					managers = append(managers, strings.Replace(manager, w.namespace+"/", "", 1))
				}
			}
		}
		return managers
	})
}

func TestWarrenKnowsWhatIsManagedAlsoAfterItsRestart(t *testing.T) {
	t.Parallel()
	b := openWarren(broker.Config{DataDir: t.TempDir()})
	t.Cleanup(b.stop)
	w := newSerialWorld(t, b)
	w.put(`{"durable": true}`, "queues/%s/%s", w.vhost, "an-applications")
	exchange := w.create("Exchange", "e", "type: headers")
	queue := w.create("Queue", "q", "name: orders, deletionPolicy: retain")
	binding := w.create("Binding", "b", "source: e, destination: orders, arguments: {pages: 9007199254740993, ratio: 0.5, owner: {team: [ops]}}")
	w.awaitMarks("Exchange e", "Queue q", "Binding b")

	w.setProxies(refusing)
	b.stop()
	b.start()
	w.awaitMarks()
	w.amqpProxy.adjust(func() { w.amqpProxy.target = b.amqp })
	w.httpProxy.adjust(func() { w.httpProxy.target = b.http })
	w.setProxies(passing)
	w.awaitMarks("Exchange e", "Queue q", "Binding b")

	exchange.edit("exportTo: [billing]")
	w.await("the export", true, func() any {
		return slices.ContainsFunc(w.list("exchanges/%s", w.vhost), func(x map[string]any) bool { return fmt.Sprint(x["export_to"]) == "[billing]" })
	})
	binding.edit("routingKey: another").ready()
	exchange.edit("suspend: true")
	w.awaitMarks("Queue q", "Binding b")
	queue.delete().gone()
	w.awaitMarks("Binding b")
}
