// Package lint finds what a broker would accept but nobody can have meant.
package lint

import (
	"slices"
	"strings"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/cmd/warren/internal/plan"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
	"github.com/warrenmq/warren/internal/topology"
)

// IgnoreAnnotation lists on a resource, with commas between them, the rules that are not to be applied to it.
const IgnoreAnnotation = "warrenmq.io/lint-ignore"

const (
	ruleMissingEnd       = "missing-end"
	ruleMissingVhost     = "missing-vhost"
	ruleMissingAlternate = "missing-alternate"
	ruleDeadEnd          = "dead-end"
	ruleWildcard         = "wildcard"
	ruleDeadLetterTarget = "dead-letter-target"
	ruleDeadLetterLoop   = "dead-letter-loop"
	ruleMisspelt         = "misspelt"
	ruleNoEffect         = "no-effect"
	ruleUnboundedStream  = "unbounded-stream"
	rulePassedOver       = "passed-over"
)

// Rules are those that can be ignored. What cannot be applied at all is always reported.
var Rules = []string{
	plan.RuleNotAllowed, ruleMissingEnd, ruleMissingVhost, ruleMissingAlternate, ruleDeadEnd, ruleWildcard,
	ruleDeadLetterTarget, ruleDeadLetterLoop, ruleMisspelt, ruleNoEffect, rulePassedOver, ruleUnboundedStream,
}

// Check gives all findings on a set of manifests, in order, but for those of the ignored rules.
func Check(set *plan.Set, ignored []string) []plan.Finding {
	findings := slices.Clone(set.Findings)
	for _, p := range set.Plans {
		l := newLinter(p)
		l.run()
		findings = append(findings, slices.DeleteFunc(append(l.findings, p.Access...), func(f plan.Finding) bool {
			own := strings.FieldsFunc(f.Document.GetAnnotations()[IgnoreAnnotation], func(r rune) bool { return r == ',' || r == ' ' })
			return slices.Contains(ignored, f.Rule) || slices.Contains(own, f.Rule)
		})...)
	}
	plan.Sort(findings)
	return findings
}

type linter struct {
	*plan.Plan
	findings []plan.Finding
	// incoming has the bindings by their destination.
	incoming map[brokerclient.Key][]brokerclient.Binding
	// leading has the exchanges from which some path ends in a queue.
	leading map[brokerclient.Key]bool
	// exported has those that other namespaces may bind to, in manifests that need not be here.
	exported map[brokerclient.Key]bool
	// lookalikes has names on the broker by what may be typed for them: the resource's name, or another case.
	lookalikes map[brokerclient.Key]string
}

func newLinter(p *plan.Plan) *linter {
	l := &linter{
		Plan: p, incoming: map[brokerclient.Key][]brokerclient.Binding{}, leading: map[brokerclient.Key]bool{}, exported: map[brokerclient.Key]bool{}, lookalikes: map[brokerclient.Key]string{},
	}
	feeders := map[brokerclient.Key][]brokerclient.Key{}
	var reached []brokerclient.Key
	for _, item := range slices.Concat(p.Items, p.Unresolved) {
		key := item.Key()
		switch o := item.Object.(type) {
		case brokerclient.Binding:
			source, destination := key.Source(), plan.Ends(key)[1]
			l.incoming[destination] = append(l.incoming[destination], o)
			feeders[destination] = append(feeders[destination], source)
			// A missing end has its own finding.
			if destination.Kind == brokerclient.KindQueue || !p.Has(destination) {
				reached = append(reached, source)
			}
			continue
		case brokerclient.Shovel:
			source, _ := topology.ShovelEnds(o)
			reached = append(reached, source)
			continue
		case brokerclient.Exchange:
			if len(item.Resource.(*v1beta1.Exchange).Spec.ExportTo) > 0 {
				l.exported[key], reached = true, append(reached, key)
			}
			if settings, _ := p.Model.Exchange(o.Vhost, o.Name); settings.Alternate != nil {
				alternate := plan.ExchangeKey(o.Vhost, *settings.Alternate)
				feeders[alternate] = append(feeders[alternate], key)
			}
		}
		for _, typed := range []string{item.Resource.GetName(), key.Name} {
			l.lookalikes[brokerclient.Key{Kind: key.Kind, Vhost: key.Vhost, Name: strings.ToLower(typed)}] = key.Name
		}
	}
	for i := 0; i < len(reached); i++ {
		if key := reached[i]; !l.leading[key] {
			l.leading[key], reached = true, append(reached, feeders[key]...)
		}
	}
	return l
}

func (l *linter) report(item plan.Item, field string, severity plan.Severity, rule, format string, args ...any) {
	l.findings = append(l.findings, plan.At(item.Document, field, severity, rule, format, args...))
}

func (l *linter) run() {
	knownVhosts := map[string]bool{"": true, v1beta1.DefaultVhost: true}
	for _, item := range l.Items {
		l.checkSpelling(item)
		switch o := item.Object.(type) {
		case brokerclient.Vhost:
			knownVhosts[o.Name] = true
		case brokerclient.Exchange:
			l.checkExchange(item, o)
			l.checkExchangeArguments(item, o)
		case brokerclient.Binding:
			l.checkBinding(item, o)
		case brokerclient.Queue:
			l.checkDeadLetterTarget(item, o)
			l.checkQueueSettings(item, o)
		case brokerclient.Shovel:
			l.checkShovel(item, o)
		}
		vhost := item.Key().Vhost
		if _, madeOnDemand := tenancy.NamespaceOf(vhost); !knownVhosts[vhost] && !madeOnDemand && !l.Refused(brokerclient.VhostKey(vhost)) {
			knownVhosts[vhost] = true
			l.report(item, "spec.vhost", plan.Warning, ruleMissingVhost, "no manifest declares the vhost %q", vhost)
		}
	}
	l.checkUnresolved()
	l.checkDeadLetterLoops()
	l.checkPolicies()
}

// checkUnresolved passes over the Exchange of a team that has none among the manifests.
func (l *linter) checkUnresolved() {
	present := map[string]bool{}
	for _, item := range l.Items {
		if item.Key().Kind == brokerclient.KindExchange {
			present[item.Resource.GetNamespace()] = true
		}
	}
	for _, item := range l.Unresolved {
		const field, format = "spec.sourceRef", "its source is missing: no manifest for this Broker declares the Exchange %s/%s"
		switch ref, _ := item.SourceRef(); {
		case ref.Namespace == item.Resource.GetNamespace():
			l.report(item, field, plan.Error, ruleMissingEnd, format, ref.Namespace, ref.Name)
		case present[ref.Namespace]:
			l.report(item, field, plan.Warning, ruleMissingEnd, format, ref.Namespace, ref.Name)
		}
		l.checkEnd(item, "destination", plan.Ends(item.Key())[1])
	}
}

func (l *linter) checkEnd(item plan.Item, field string, end brokerclient.Key) {
	if missing := l.missing(end); missing != "" {
		l.report(item, "spec."+field, plan.Error, ruleMissingEnd, "its %s is missing: %s", field, missing)
	}
}

func (l *linter) checkSpelling(item plan.Item) {
	for _, warning := range topology.Warnings(item.Object) {
		_, quoted, _ := strings.Cut(warning, `"`)
		key, _, _ := strings.Cut(quoted, `"`)
		field := "spec.arguments." + key
		if _, isPolicy := item.Object.(brokerclient.Policy); isPolicy {
			field = "spec.pattern"
		}
		l.report(item, field, plan.Error, ruleMisspelt, "%s", warning)
	}
}

// missing describes a queue or an exchange that nothing declares. It gives "" for one that is there,
// or whose own manifest has a finding.
func (l *linter) missing(key brokerclient.Key) string {
	if l.Has(key) || l.Refused(key) {
		return ""
	}
	text := "no manifest declares the " + key.String()
	other, otherKind := plan.QueueKey(key.Vhost, key.Name), "a queue"
	if key == other {
		other, otherKind = plan.ExchangeKey(key.Vhost, key.Name), "an exchange"
	}
	if key.Name = strings.ToLower(strings.TrimSpace(key.Name)); l.lookalikes[key] != "" {
		return text + ": did you mean " + brokerclient.Canonical(l.lookalikes[key]) + ", its name on the broker?"
	}
	if l.Has(other) {
		return text + ", though there is " + otherKind + " of that name"
	}
	return text
}

func (l *linter) checkExchange(item plan.Item, x brokerclient.Exchange) {
	if settings, _ := l.Model.Exchange(x.Vhost, x.Name); settings.Alternate != nil {
		if missing := l.missing(plan.ExchangeKey(x.Vhost, *settings.Alternate)); missing != "" {
			l.report(item, "spec.arguments."+arguments.AlternateExchange, plan.Error, ruleMissingAlternate, "its alternate exchange is missing: %s", missing)
		}
	}
	if !l.leading[x.Key()] {
		l.report(item, "", plan.Warning, ruleDeadEnd, "no binding leads from exchange %q to a queue, so all that is published to it is dropped", x.Name)
	}
}

// checkShovel passes over an end in a vhost of which the manifests say nothing.
func (l *linter) checkShovel(item plan.Item, shovel brokerclient.Shovel) {
	source, destination := topology.ShovelEnds(shovel)
	check := func(side string, end brokerclient.Key) {
		if end.Name == "" || !slices.Contains(l.Vhosts(), end.Vhost) {
			return
		}
		settings := topology.ShovelSettings(shovel)
		switch missing := l.missing(end); {
		case missing == "", settings[side+"-queue-args"] != nil:
		case end.Kind == brokerclient.KindExchange:
			l.report(item, "spec."+side+"Exchange", plan.Error, ruleMissingEnd, "its %sExchange is missing: %s", side, missing)
		case settings[side+"-predeclared"] != nil:
			l.report(item, "spec."+side+"Queue", plan.Error, ruleMissingEnd, "its %sQueue is missing: %s", side, missing)
		default:
			l.report(item, "spec."+side+"Queue", plan.Warning, ruleMissingEnd, "it will declare its %sQueue itself, since %s", side, missing)
		}
	}
	check("src", source)
	check("dest", destination)
}

func (l *linter) checkBinding(item plan.Item, b brokerclient.Binding) {
	ends := plan.Ends(b.Key())
	l.checkEnd(item, "source", ends[0])
	l.checkEnd(item, "destination", ends[1])
	const field = "spec.routingKey"
	words := strings.Split(b.RoutingKey, ".")
	isWildcard := func(word string) bool { return word == "*" || word == "#" }
	switch sourceType := l.RoutesAs(ends[0].Vhost, b.Source); {
	case sourceType == arguments.Direct && slices.ContainsFunc(words, isWildcard):
		l.report(item, field, plan.Warning, ruleWildcard,
			"%q routes as a direct exchange, so %q matches only that very key: wildcards need type topic", b.Source, b.RoutingKey)
	case sourceType != arguments.Topic:
	case b.RoutingKey == "" && strings.HasPrefix(item.Document.Written(field), "#"):
		l.report(item, field, plan.Error, ruleWildcard, "YAML takes # for a comment, so the key is empty: put it in quotes")
	default:
		if i := slices.IndexFunc(words, func(word string) bool { return !isWildcard(word) && strings.ContainsAny(word, "*#") }); i >= 0 {
			l.report(item, field, plan.Warning, ruleWildcard, "%q is a plain word: * and # are wildcards only as whole words, between dots", words[i])
		}
	}
}
