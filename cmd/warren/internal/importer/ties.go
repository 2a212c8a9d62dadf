package importer

import (
	"fmt"
	"regexp"

	"github.com/warrenmq/warren/cmd/warren/internal/plan"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// noteTies tells of each policy that loses a queue only by its name. RabbitMQ picks any of those with the highest
// priority, and its definitions do not say which.
func (im *importer) noteTies(p *plan.Plan) {
	queues := map[string][]string{}
	for _, item := range p.Items {
		if key := item.Key(); key.Kind == brokerclient.KindQueue {
			queues[key.Vhost] = append(queues[key.Vhost], key.Name)
		}
	}
	for _, item := range p.Items {
		if policy, isPolicy := item.Object.(brokerclient.Policy); isPolicy {
			if queue, winner := lostTie(p, policy, queues[policy.Vhost]); queue != "" {
				im.note(item.Document.File, fmt.Sprintf("%q has the same priority and also matches the queue %q, which Warren gives to the first by name. "+
					"RabbitMQ may have chosen otherwise: raise the priority of the one that is meant", winner, queue))
			}
		}
	}
}

// lostTie gives the first of the queues that a policy loses to one of its own priority, and that one's name.
func lostTie(p *plan.Plan, policy brokerclient.Policy, queues []string) (queue, winner string) {
	pattern, err := regexp.Compile(policy.Pattern)
	if err != nil {
		return "", "" // only the broker can read it
	}
	for _, name := range queues {
		if !pattern.MatchString(name) {
			continue
		}
		governing := policy
		regular, operator := p.Model.QueuePolicy(policy.Vhost, name)
		if governing.Name = regular; policy.Operator {
			governing.Name = operator
		}
		other, found := p.Find(governing.Key())
		if !found || governing.Name == policy.Name || other.Object.(brokerclient.Policy).Priority != policy.Priority {
			continue
		}
		if settings, _ := p.Model.Queue(policy.Vhost, name); arguments.PolicyFitsQueue(policy.ApplyTo, policy.Definition, settings.Type) {
			return name, governing.Name
		}
	}
	return "", ""
}
