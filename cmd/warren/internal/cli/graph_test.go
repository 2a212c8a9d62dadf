package cli_test

import (
	"fmt"
	"strings"
	"testing"
)

var shop = resources(
	"Exchange orders type: topic, arguments: {alternate-exchange: amq.fanout}",
	`Queue paid type: quorum, arguments: {x-dead-letter-exchange: "", x-dead-letter-routing-key: failed}`,
	"Queue failed", "Queue unsorted", "Queue tasks",
	`Binding a source: orders, destination: paid, routingKey: "*.paid"`,
	"Binding b source: orders, destination: audit, routingKey: all",
	"Binding c source: amq.fanout, destination: unsorted",
)

func TestGraphAsATree(t *testing.T) {
	pipe(t, shop, "graph", "-f", "-").exits(0).prints(`
exchange orders (topic)
├─ all ─▶ queue audit (missing)
├─ *.paid ─▶ queue paid (quorum)
│  └─ dead letters ─▶ queue failed
└─ if nothing matches ─▶ exchange amq.fanout (fanout)
   └─▶ queue unsorted

exchange "" (default)
└─ tasks ─▶ queue tasks
`)
}

func TestGraphOfOneQueue(t *testing.T) {
	pipe(t, shop, "graph", "paid", "-f", "-", "-o", "mermaid").exits(0).prints(`
flowchart LR
  n1{{"orders<br>topic"}}
  n2["failed"]
  n3["paid<br>quorum"]
  n1 -->|"#42;#46;paid"| n3
  n3 -.->|"dead letters"| n2
`)
	pipe(t, shop, "graph", "paid", "-f", "-", "-o", "dot").exits(0, `n1 -> n3 [label="*.paid"];`, `n3 [label="paid\nquorum", shape=box];`)
	pipe(t, shop, "graph", "unpaid", "-f", "-").exits(2, `no exchange or queue is named "unpaid"`)
}

func TestABrokerHasTheGraphOfItsManifests(t *testing.T) {
	b, _ := startDev(t, samples)
	b.warren("graph").exits(0).prints(warren(t, "graph", "-f", samples).exits(0, "see above").stdout)
}

func TestALongChainIsDrawnWhole(t *testing.T) {
	var lines []string
	for i := range 40 {
		lines = append(lines, fmt.Sprintf("Exchange x%d type: fanout", i), fmt.Sprintf("Binding b%d source: x%[1]d, destination: x%d, destinationType: exchange", i, i+1))
	}
	if tree := pipe(t, resources(lines...), "graph", "-f", "-").exits(0, "see below").stdout; strings.Count(tree, "▶") != 40 {
		t.Errorf("want 40 bindings in:\n%s", tree)
	}
}

func TestNamesStayTextInMermaidAndDOT(t *testing.T) {
	manifests := resources(`Queue q name: '"]; click n1 <b>&lt; \N direction TB'`)
	pipe(t, manifests, "graph", "-f", "-", "-o", "mermaid").exits(0,
		`n1["#34;#92;#34;#93;#59; click n1 #60;b#62;#38;lt#59; #92;#92;N direction#32;TB#34;"]`)
	pipe(t, manifests, "graph", "-f", "-", "-o", "dot").exits(0, `label="\"\\\"]; click n1 <b>&amp;lt; \\\\N direction TB\""`)
}
