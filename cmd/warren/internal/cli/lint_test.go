package cli_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestLintFindings(t *testing.T) {
	const toDLX, byName = "x-dead-letter-exchange: dlx", `x-dead-letter-exchange: "", x-dead-letter-routing-key: `
	for _, c := range []struct {
		name      string
		resources []string
		// want has "LINE SEVERITY RULE" for each finding.
		want, says string
	}{
		{"a value outside the schema", []string{"Exchange x type: topik"}, "1 error invalid", "supported values"},
		{"a CEL rule", []string{"Queue q type: quorum, durable: false"}, "1 error invalid", "a quorum queue is durable"},
		{"a name that Kubernetes refuses", []string{"Queue My_Queue"}, "1 error invalid", "goes in spec.name"},
		{"a number for a key", []string{"Queue q", "Binding b source: amq.direct, destination: q, routingKey: 7"}, "3 error invalid", "put it in quotes"},
		{"an unknown kind", []string{"Topic t"}, "1 error invalid", "must be one of Binding"},
		{"a repeated field", []string{"Queue q durable: true, durable: false"}, "1 error invalid", "spec.durable is given twice"},
		{"a Broker is checked too", []string{"Broker b replicas: many"}, "1 error invalid", "must be of type integer"},
		{"an argument of the wrong type", []string{`Queue q arguments: {x-message-ttl: "5"}`}, "1 error refused", "without quotes"},
		{"a vhost's limit", []string{"Vhost v limits: {queues: 1}", "Queue a vhost: v", "Queue b vhost: v"}, "5 error refused", "limit"},
		{"a vhost's queue type", []string{"Vhost v defaultQueueType: quorum", "Queue q vhost: v, arguments: {x-max-priority: 5}"}, "3 error refused", "quorum"},
		{"a changed built-in exchange", []string{"Exchange amq.topic type: direct"}, "1 error refused", "type"},
		{"a bad pattern", []string{`Permission p user: u, permissions: {read: "*"}`}, "1 error refused", "regular expression"},
		{"a refused end is reported once", []string{"Queue q arguments: {x-expires: 0}", "Binding b source: amq.fanout, destination: q"}, "1 error refused", ""},
		{"two specs for one queue", []string{"Queue a name: q", "Queue b name: q, durable: false"}, "3 error conflict", "<stdin>:1 declares"},
		{"one spec twice", []string{"Queue a name: q", "Queue b name: q", "Queue a name: q"}, "", ""},
		{"one resource name twice", []string{"Queue a name: p", "Queue a name: q"}, "3 error conflict", "only one of them"},
		{"a binding to nothing", []string{"Exchange x", "Binding b source: x, destination: q"}, "3 error missing-end", `queue "q"`},
		{"a resource's name for the broker's", []string{"Queue q name: Jobs.EU", "Binding b source: amq.fanout, destination: q"}, "3 error missing-end", `did you mean "Jobs.EU"`},
		{"a forgotten destinationType", []string{"Binding b source: amq.fanout, destination: amq.topic"}, "1 error missing-end", "there is an exchange"},
		{"an end on another broker", []string{"Queue q brokerRef: {name: a}", "Binding b brokerRef: {name: b}, source: amq.fanout, destination: q"}, "3 error missing-end", ""},
		{"an undeclared vhost, once", []string{"Queue a vhost: v", "Queue b vhost: v"}, "1 warning missing-vhost", ""},
		{"a missing alternate exchange", []string{"Exchange x arguments: {alternate-exchange: ae}"}, "1 error missing-alternate, 1 warning dead-end", ""},
		{"a chain that ends in no queue", []string{"Exchange a", "Exchange b", "Binding ab source: a, destination: b, destinationType: exchange"}, "1 warning dead-end, 3 warning dead-end", ""},
		{"an alternate exchange leads somewhere", []string{"Exchange x arguments: {alternate-exchange: amq.fanout}", "Queue q", "Binding b source: amq.fanout, destination: q"}, "", ""},
		{"a wildcard on a direct exchange", []string{"Exchange x", "Queue q", `Binding b source: x, destination: q, routingKey: "a.#"`}, "5 warning wildcard", "type topic"},
		{"a wildcard inside a word", []string{"Queue q", `Binding b source: amq.topic, destination: q, routingKey: "order*"`}, "3 warning wildcard", "whole words"},
		{"a misspelt argument", []string{"Queue q arguments: {message-ttl: 5}"}, "1 error misspelt", "did you mean x-message-ttl?"},
		{"a missing dead-letter exchange", []string{"Queue q arguments: {" + toDLX + "}"}, "1 error dead-letter-target", `exchange "dlx"`},
		{"one that a policy names", []string{"Queue q", "Policy p pattern: q, definition: {dead-letter-exchange: dlx}"}, "1 error dead-letter-target", "a policy sets"},
		{"one without bindings", []string{"Queue q arguments: {" + toDLX + "}", "Exchange dlx"}, "1 error dead-letter-target, 3 warning dead-end", ""},
		{"a dead-letter key that names no queue", []string{"Queue q arguments: {" + byName + "dead}"}, "1 error dead-letter-target", `queue "dead"`},
		{"dead letters whose own key is not bound", []string{"Queue q arguments: {" + toDLX + "}", "Exchange dlx", "Queue dead", "Binding b source: dlx, destination: dead, routingKey: dead"}, "1 warning dead-letter-target", "keep their key"},
		{"a loop of expiries", []string{"Queue a arguments: {x-message-ttl: 9, " + byName + "b}", "Queue b arguments: {x-max-length: 9, " + byName + "a}"}, "1 error dead-letter-loop", "a → b → a"},
		{"a loop through the queue's own exchange", []string{"Exchange dlx type: topic", "Queue q arguments: {" + toDLX + "}", `Binding b source: dlx, destination: q, routingKey: "a.*"`}, "3 warning dead-letter-loop", "q → q"},
		{"a policy that covers the dead-letter queue", []string{"Queue q", "Queue dead", "Binding b source: amq.fanout, destination: dead", `Policy p pattern: ".*", applyTo: queues, definition: {message-ttl: 9, dead-letter-exchange: amq.fanout}`}, "3 error dead-letter-loop", "dead → dead"},
		{"a field's mistake", []string{"Queue q retry: {delay: 1m, maxDelay: 1s}"}, "1 error invalid", "at least as long"},
		{"milliseconds in a field", []string{"Queue q retry: {delay: 1000}"}, "1 error invalid", "with its unit"},
		{"one thing both ways", []string{"Queue q maxLength: 1, arguments: {x-max-length: 1}"}, "1 error refused", "maxLength and the argument x-max-length"},
		{"a field that the vhost's type lacks", []string{"Vhost v defaultQueueType: quorum", "Queue q vhost: v, maxPriority: 5"}, "3 error refused", "maxPriority (x-max-priority) is only"},
		{"a field and its argument are one spec", []string{"Queue a name: q, maxBytes: 1.5Ki", "Queue b name: q, arguments: {x-max-length-bytes: 1536}"}, "", ""},
		{"a missing deadLetter.queue", []string{"Queue q deadLetter: {queue: dead}", "Exchange dead", "Binding b source: dead, destination: q"}, "1 error dead-letter-target", "there is an exchange"},
		{"a queue that is its own deadLetter", []string{"Queue q deadLetter: {queue: q}"}, "1 warning dead-letter-loop", "q → q"},
		{"attempts that end parked", []string{"Queue q retry: {attempts: 3}", "Queue r type: quorum"}, "", ""},
		{"attempts that end in nothing", []string{"Queue q type: quorum, arguments: {x-delivery-limit: 2}"}, "1 warning dead-letter-target", "dropped after delivery 3"},
		{"a wait without a retry type", []string{"Queue q arguments: {x-delayed-retry-min: 5}"}, "1 warning no-effect", "without x-delayed-retry-type"},
		{"a wait whose type a policy gives", []string{"Queue q arguments: {x-delayed-retry-max: 9}", "Policy p pattern: q, definition: {delayed-retry-type: all, delayed-retry-min: 5}"}, "", ""},
		{"a policy's wait without a type", []string{"Queue q", "Policy p pattern: q, definition: {delayed-retry-min: 5}"}, "3 warning no-effect", "without delayed-retry-type"},
		{"a policy's wait whose type a queue gives", []string{"Queue q retry: {delay: 1s}", "Policy p pattern: q, definition: {delayed-retry-max: 5000}"}, "", ""},
		{"a wait before no attempt", []string{"Queue q retry: {attempts: 1, delay: 1s, maxDelay: 2s}"}, "1 warning no-effect", "retry.delay does nothing"},
		{"a TTL that ends before the first retry", []string{"Queue q messageTTL: 30s, retry: {delay: 1m}"}, "1 warning no-effect", "after 30s, and its first retry comes after 1m,"},
		{"a cache without deduplication", []string{"Queue q arguments: {x-cache-ttl: 5}"}, "1 warning no-effect", "without x-message-deduplication"},
		{"a policy for another type", []string{"Queue a", "Queue b", "Queue c type: quorum, deadLetter: {queue: a}", `Policy p pattern: "^(?!b)", definition: {delivery-limit: 5, max-length: 9}`}, "7 warning passed-over", "1 queue: none of it applies to the classic queues that it matches, because they do not take delivery-limit:"},
		{"a policy that names its type", []string{"Queue a", "Policy p pattern: a, applyTo: quorum_queues, definition: {delivery-limit: 5}"}, "", ""},
		{"a delayed exchange without its type", []string{"Exchange x type: x-delayed-message"}, "1 error refused", "needs x-delayed-type"},
		{"a delayed type on a plain exchange", []string{"Exchange x arguments: {x-delayed-type: topic}", "Queue q", "Binding b source: x, destination: q"}, "1 warning no-effect", "needs type x-delayed-message"},
		{"a wildcard on a delayed direct exchange", []string{"Exchange x type: x-delayed-message, arguments: {x-delayed-type: direct}", "Queue q", `Binding b source: x, destination: q, routingKey: "a.#"`}, "5 warning wildcard", "type topic"},
		{"a delayed retry is no loop", []string{"Queue work arguments: {" + byName + "wait}", "Queue wait arguments: {x-message-ttl: 9, " + byName + "work}"}, "", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := pipe(t, resources(c.resources...), "lint", "-f", "-", "-o", "json")
			var report struct {
				Findings []struct {
					Line                    int
					Severity, Rule, Message string
				}
			}
			r.decode(&report)
			var got []string
			var messages string
			for _, f := range report.Findings {
				got, messages = append(got, fmt.Sprint(f.Line, " ", f.Severity, " ", f.Rule)), messages+f.Message+"\n"
			}
			if slices.Sort(got); strings.Join(got, ", ") != c.want || !strings.Contains(messages, c.says) {
				t.Errorf("got %q, want %q with %q:\n%s", got, c.want, c.says, messages)
			}
			if failed := strings.Contains(c.want, "error"); failed != (r.code == 1) {
				t.Errorf("the exit code is %d", r.code)
			}
		})
	}
}

func TestLintPointsToTheLineOfTheField(t *testing.T) {
	dir := t.TempDir()
	file := save(t, dir, "shop/orders.yml", `# Orders
---
apiVersion: warrenmq.io/v1beta1
kind: Queue
metadata:
  name: orders
spec:
  arguments:
    x-max-length: 10
    x-overflow: drop
---
apiVersion: v1
kind: List
items:
  - apiVersion: warrenmq.io/v1beta1
    kind: Binding
    metadata: {name: all}
    spec:
      source: amq.topic
      destination: orders
      routingKey: #
---
apiVersion: warrenmq.io/v1beta1
kind: Queue
metadata: {name: mail}
spec:
  retry: {attempts: 3}
  deadLetter:
    queue: failed
`)
	save(t, dir, ".git/broken.yaml", "{")
	warren(t, "lint", dir).exits(1, file+":10: error: Queue/orders: x-overflow", file+":21: error: Binding/all: YAML takes # for a comment", file+":29: error: Queue/mail: its dead letters", "3 resources: 3 errors")
}

func TestLintFailsOnWarningsOnlyIfStrict(t *testing.T) {
	unbound := resources("Exchange x")
	pipe(t, unbound, "lint", "-").exits(0, "1 warning")
	pipe(t, unbound, "lint", "-", "--strict").exits(1)
	pipe(t, unbound, "lint", "-", "--strict", "--ignore", "dead-end").exits(0, "0 warnings")
	pipe(t, strings.Replace(unbound, "name: x", "name: x, annotations: {warrenmq.io/lint-ignore: 'wildcard, dead-end'}", 1), "lint", "-", "--strict").exits(0)
	pipe(t, unbound, "lint", "-", "--ignore", "invalid").exits(2, "--ignore takes")
	warren(t, "lint", "-f", samples, "--strict").exits(0, "0 errors, 0 warnings")
}

func TestLintNeverPassesForWantOfInput(t *testing.T) {
	warren(t, "lint", "-f", t.TempDir()).exits(2, "no resource with apiVersion warrenmq.io/v1beta1")
	warren(t, "lint", "-f", "absent.yaml").exits(2, "absent.yaml")
	pipe(t, "{apiVersion: rabbitmq.com/v1beta1, kind: Queue}", "lint", "-").exits(2, "warren import")
	for _, version := range []string{"apiVersion: warrenmq.io/v1,", "apiVersion: warren.io/v1beta1,", "apiVersion: v1beta1,", ""} {
		pipe(t, "{"+version+" kind: Queue, metadata: {name: q}}", "lint", "-").exits(1, "must be warrenmq.io/v1beta1")
	}
}

func TestLintChecksALiveBroker(t *testing.T) {
	b := startBroker(t)
	b.queue("Jobs", map[string]any{"x-dead-letter-exchange": "gone"})
	b.warren("lint").exits(1, `queue "Jobs" in vhost "/": error`, "[dead-letter-target]")
}
