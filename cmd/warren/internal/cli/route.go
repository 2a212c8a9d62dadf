package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/cmd/warren/internal/graph"
	"github.com/warrenmq/warren/cmd/warren/internal/plan"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/brokerclient"
)

func newRoute() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "route EXCHANGE [KEY]",
		Short: "Show where a message goes, and why not elsewhere",
		Long: `Show where a message goes: each exchange that sees it, the bindings that match, the queues
that it reaches, and why the nearest other bindings miss. It also says where the message would
wait, and where it would be dropped as a duplicate. Nothing is published.`,
		Example: `  warren route -f manifests/ events billing.error
  warren route documents -H format=pdf -H pages:=3
  warren route orders order.paid --delay 10m --message-id 4711
  warren route "" tasks                                  # the default exchange
  warren route -f manifests/ orders order.paid --expect analytics,shipping`,
		Args: argsBetween(1, 2, `name an exchange ("" is the default one), and then a routing key`),
	}
	from, output, headers := newSource(cmd).withFiles().withBroker(), addFormat(cmd, "text", formatJSON), addHeaders(cmd, "a header")
	expected := cmd.Flags().StringSlice("expect", nil, "fail unless exactly these `QUEUES` are reached; \"\" expects none, and VHOST/QUEUE or VHOST an importer's")
	addDelay, messageID := addDelayFlag(cmd), addMessageIDFlag(cmd)
	from.completeFirst(brokerclient.KindExchange)
	from.completeFlag("expect", brokerclient.KindQueue)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		exchange, key, err := address(args)
		if err := cmp.Or(err, addDelay(headers)); err != nil {
			return err
		}
		explanation, err := from.explain(broker.Probe{Exchange: exchange, RoutingKey: key, Headers: headers, MessageID: *messageID})
		if err != nil {
			return err
		}
		if err := output.write(cmd, explanation, describeRoute(explanation)); err != nil || !cmd.Flags().Changed("expect") {
			return err
		}
		return compareQueues(reachedAs(explanation, *expected), *expected)
	}
	return cmd
}

// explain asks the broker if it can answer, and otherwise a model of the topology.
func (s *source) explain(probe broker.Probe) (explanation broker.Explanation, err error) {
	if len(s.files) > 0 {
		p, vhost, err := s.plan(probe.Exchange)
		if err != nil {
			return explanation, err
		}
		probe.Vhost = vhost
		defer p.Close()
		explanation, err = s.explainIn(p, probe)
		noteDeduplication(p.Model, vhost, &explanation)
		return explanation, err
	}
	err = s.onBroker(func(b remote) error {
		s.warnOfLacks(b.Info, probe)
		if probe.Vhost = b.vhost; b.Info.ExplainsRoutes() {
			properties, err := propertiesOf(nil, probe.Headers, probe.MessageID)
			if err != nil {
				return err
			}
			return b.Explain(s.cmd.Context(), probe.Vhost, probe.Exchange, probe.RoutingKey, properties, &explanation)
		}
		p, err := s.planBroker(b)
		if err != nil {
			return err
		}
		defer p.Close()
		probe.Headers = maps.Clone(probe.Headers)
		maps.DeleteFunc(probe.Headers, func(name string, _ any) bool { return slices.Contains(delayHeaders, name) })
		explanation, err = s.explainIn(p, probe)
		for _, hop := range explanation.Hops {
			if hop.Type == arguments.ConsistentHash || hop.Type == arguments.ModulusHash {
				notify(s.cmd, "warning: at exchange %q, the hash of %s may pick another destination than Warren's", hop.Exchange, b.Info.Product)
			}
		}
		return err
	})
	return explanation, err
}

// delayHeaders hold a message back in any queue of Warren's.
var delayHeaders = []string{arguments.DeliveryDelayHeader, arguments.DeliveryTimeHeader}

func (s *source) warnOfLacks(info brokerclient.Info, probe broker.Probe) {
	for _, name := range delayHeaders {
		if _, given := probe.Headers[name]; given && !info.DelaysMessages() {
			s.notify("warning: %s %s does not delay a message by %s", info.Product, info.Version, name)
		}
	}
	if probe.MessageID != "" && !info.IsWarren() {
		s.notify("warning: %s does not drop duplicates by their message id", info.Product)
	}
}

// noteDeduplication says who would drop a second copy, since a model has seen no first one.
func noteDeduplication(model *broker.Model, vhost string, e *broker.Explanation) {
	for i := range e.Hops {
		hop := &e.Hops[i]
		if x, _ := model.Exchange(vhost, hop.Exchange); hop.Type == arguments.Deduplicating {
			hop.Notes = append(hop.Notes, "This exchange "+describeDeduplication(x.Deduplication))
		}
		for _, m := range hop.Matched {
			if q, _ := model.Queue(vhost, m.Destination); m.DestinationType == "queue" && q.Deduplication != (arguments.Deduplication{}) {
				hop.Notes = append(hop.Notes, "The queue "+text.Name(m.Destination)+" "+describeDeduplication(q.Deduplication))
			}
		}
		hop.Notes = slices.Compact(hop.Notes)
	}
}

func describeDeduplication(d arguments.Deduplication) string {
	id, when := arguments.DeduplicationHeader, "within "+span(time.Duration(d.Window)*time.Millisecond)
	if d.ByMessageID {
		id = "message id"
	}
	if d.WhileQueued {
		when = "while it has the first"
	} else if d.Size > 0 && d.Window == arguments.MaxMilliseconds {
		when = fmt.Sprintf("as one of the last %d", d.Size)
	}
	return fmt.Sprintf("drops a second message with the same %s %s.", id, when)
}

func (s *source) explainIn(p *plan.Plan, probe broker.Probe) (explanation broker.Explanation, err error) {
	if start := plan.ExchangeKey(probe.Vhost, probe.Exchange); !p.Has(start) {
		return explanation, noSuchExchange(p, start)
	}
	explanation, err = p.Model.Explain(probe)
	visited := map[string]bool{}
	for _, hop := range explanation.Hops {
		visited[hop.Exchange] = true
	}
	for _, item := range p.Dangling {
		switch key := item.Key(); {
		case key.Source().Vhost != probe.Vhost || !visited[key.Name]:
		case item.Document != nil:
			notify(s.cmd, "warning: %s:%d: this binding is left out, since no manifest declares its %s %q",
				item.Document.File, item.Document.Line("spec.destination"), key.DestinationKind, key.Destination)
		default:
			notify(s.cmd, "warning: the %s is left out, since Warren cannot have it", key)
		}
	}
	return explanation, err
}

func noSuchExchange(p *plan.Plan, key brokerclient.Key) error {
	const maxNamed = 12
	if exchangeType := p.ExchangeType(key.Vhost, key.Name); exchangeType != "" {
		return fmt.Errorf("%s is of type %s, whose routing Warren does not know", key, exchangeType)
	}
	for _, item := range p.Unresolved {
		if ref, _ := item.SourceRef(); ref.Name == key.Name {
			return fmt.Errorf("there is no %s: add the manifest of Exchange %s/%s with -f", key, ref.Namespace, ref.Name)
		}
	}
	var names []string
	for _, item := range p.Items {
		switch other := item.Key(); {
		case other.Kind != brokerclient.KindExchange:
		case other.Name == key.Name:
			return fmt.Errorf("there is no %s: try --vhost %s", key, text.Name(other.Vhost))
		case other.Vhost == key.Vhost && other.Name != "" && !strings.HasPrefix(other.Name, "amq."):
			names = append(names, other.Name)
		}
	}
	if len(names) == 0 || len(names) > maxNamed {
		return fmt.Errorf("there is no %s", key)
	}
	slices.Sort(names)
	return fmt.Errorf("there is no %s, only %s", key, text.Names(names))
}

func describeRoute(e broker.Explanation) string {
	var out strings.Builder
	line := func(format string, args ...any) { out.WriteString(text.Safe(fmt.Sprintf(format, args...)) + "\n") }
	for _, hop := range e.Hops {
		line("exchange %s (%s)", text.Name(hop.Exchange), hop.Type)
		for _, m := range slices.Concat(hop.Matched, hop.Imports) {
			line("  ✓ %s %s", arrow(hop.Type, m.Key, m.Arguments), destination(m.Vhost, m.DestinationType, m.Destination))
		}
		for _, m := range slices.Concat(hop.Misses, hop.ImportMisses) {
			line("  ✗ %s %s", arrow(hop.Type, m.Key, m.Arguments), destination(m.Vhost, m.DestinationType, m.Destination))
			line("      %s", m.Reason)
		}
		if more := hop.Unmatched - len(hop.Misses); more > 0 && hop.Exchange != "" {
			line("  ✗ %s", text.Count(more, "more binding"))
		}
		if hop.Alternate != nil {
			line("  ✓ nothing matches → alternate exchange %s", text.Name(*hop.Alternate))
		}
		for _, note := range hop.Notes {
			line("  %s", note)
		}
		line("")
	}
	switch {
	case e.Refused != "":
		line("Reaches no queue: a client %s. It would take this path if it came by a binding or as a dead letter.", e.Refused)
	case len(e.Queues)+len(e.Imports) == 0:
		line("Reaches no queue: the message is dropped, or returned if it is mandatory.")
		line("Warren would park a stored dead letter that came this way, in %s.", arguments.ParkedQueue)
	default:
		var names []string
		for _, name := range slices.Sorted(slices.Values(e.Queues)) {
			names = append(names, text.Name(name))
		}
		for _, imported := range e.Imports {
			names = append(names, strings.TrimPrefix(destination(imported.Vhost, "queue", imported.Queue), "queue "))
		}
		slices.Sort(names[len(e.Queues):])
		line("Reaches %s: %s", text.Count(len(names), "queue"), strings.Join(names, ", "))
	}
	if len(e.Full) > 0 {
		line("Full now, and would refuse it: %s", text.Names(e.Full))
	}
	for _, queue := range slices.Sorted(maps.Keys(e.Delayed)) {
		line("Would wait %s in %s.", span(time.Duration(e.Delayed[queue])*time.Millisecond), text.Name(queue))
	}
	if len(e.Duplicate) > 0 {
		line("A duplicate now, which would be confirmed and not put in: %s", text.Names(e.Duplicate))
	}
	return out.String()
}

// arrow is what a binding asks for, before its destination.
func arrow(exchangeType, key string, args map[string]any) string {
	// An explanation does not say which type a delaying exchange routes as, so the binding has to.
	switch {
	case exchangeType == arguments.Deduplicating:
		exchangeType = arguments.Fanout
	case exchangeType == arguments.Delayed && (key == "" || args[arguments.Match] != nil):
		exchangeType = arguments.Headers
	}
	return strings.TrimSpace(graph.Condition(exchangeType, key, args) + " →")
}

// destination says where a binding leads. Only an import has a vhost, and its queue has no name for who may not see that vhost.
func destination(vhost, kind, name string) string {
	switch {
	case vhost == "":
		return kind + " " + text.Name(name)
	case name == "":
		return "a queue in vhost " + text.Name(vhost)
	default:
		return "queue " + text.Name(name) + " in vhost " + text.Name(vhost)
	}
}

// reachedAs gives the queues that are reached, each importer's as it is expected: as VHOST/QUEUE, VHOST or QUEUE.
func reachedAs(e broker.Explanation, expected []string) []string {
	names := slices.Clone(e.Queues)
	isExpected := func(name string) bool {
		return name != "" && !slices.Contains(e.Queues, name) && slices.ContainsFunc(expected, func(given string) bool { return strings.TrimSpace(given) == name })
	}
	for _, imported := range e.Imports {
		forms := []string{imported.Vhost + "/" + imported.Queue, imported.Vhost, imported.Queue}
		if imported.Queue == "" {
			forms = forms[1:]
		}
		names = append(names, forms[max(0, slices.IndexFunc(forms, isExpected))])
	}
	return names
}

func compareQueues(reached, expected []string) error {
	var missed, faults []string
	for i, name := range expected {
		// A space after a comma is no part of the name, unless a queue has such a name.
		if !slices.Contains(reached, name) {
			expected[i] = strings.TrimSpace(name)
		}
		if !slices.Contains(reached, expected[i]) && expected[i] != "" {
			missed = append(missed, expected[i])
		}
	}
	if len(missed) > 0 {
		faults = append(faults, "does not reach "+text.Names(missed))
	}
	slices.Sort(reached)
	if extra := slices.DeleteFunc(reached, func(name string) bool { return slices.Contains(expected, name) }); len(extra) > 0 {
		faults = append(faults, "reaches "+text.Names(extra)+", which is not expected")
	}
	if len(faults) > 0 {
		return checkFailed("the message " + strings.Join(faults, ", and "))
	}
	return nil
}
