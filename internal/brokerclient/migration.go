package brokerclient

import (
	"context"
	"net/http"
	"net/url"

	amqp "github.com/rabbitmq/amqp091-go"
)

// QueueContents is a queue, how it behaves, and what it holds.
type QueueContents struct {
	// Queue has no Messages if the broker does not know them, and no Consumers if it keeps no statistics.
	Queue
	// PolicyDefinition is what its policy and its operator policy come to.
	PolicyDefinition Table `json:"effective_policy_definition"`
	Unacknowledged   int64 `json:"messages_unacknowledged"`
	// Outage says why it does not run, or is empty.
	Outage string `json:"-"`
}

type listedContents struct {
	QueueContents
	queueHealth
}

// Contents counts every queue as freshly as the management API allows. RabbitMQ asks a classic queue itself, but gives
// for any other a count that is up to StatisticsLag old, and is 0 for that long after a start.
func (c *Client) Contents(ctx context.Context) ([]QueueContents, error) {
	var listed, totals, statistics []listedContents
	// Only the first of these has a queue that is down, only the second fresh counts, and only the third a stream's.
	listings := map[string]*[]listedContents{
		"?disable_stats=true&columns=vhost,name,type,durable,auto_delete,exclusive,arguments,effective_policy_definition," + healthColumns: &listed,
		"?disable_stats=true&enable_queue_totals=true&columns=vhost,name,messages,messages_unacknowledged," + healthColumns:                &totals,
		"?columns=vhost,name,messages,consumers": &statistics,
	}
	for query, into := range listings {
		if err := c.call(ctx, listTimeout, http.MethodGet, path("queues")+query, nil, into); err != nil {
			return nil, err
		}
	}
	counted, sampled := byKey(totals), byKey(statistics)
	all := make([]QueueContents, len(listed))
	for i, l := range listed {
		q, total := l.QueueContents, counted[l.Key()]
		q.Messages, q.Unacknowledged, q.Consumers = total.Messages, total.Unacknowledged, sampled[l.Key()].Consumers
		if q.Type == amqp.QueueTypeStream {
			q.Messages = sampled[l.Key()].Messages
		}
		for _, health := range []queueHealth{l.queueHealth, total.queueHealth} {
			if outage := health.outage(q.Type); outage != "" {
				q.Messages, q.Outage = nil, outage
			}
		}
		all[i] = q
	}
	return all, nil
}

func byKey(queues []listedContents) map[Key]listedContents {
	indexed := make(map[Key]listedContents, len(queues))
	for _, q := range queues {
		indexed[q.Key()] = q
	}
	return indexed
}

// StatisticsLag is longer than RabbitMQ takes to publish a quorum queue's counts.
const StatisticsLag = statisticsLag

// Import loads objects, other than shovels, as definitions. Warren takes all of them or none. It replaces a user, a
// permission or a policy that is there.
func (c *Client) Import(ctx context.Context, objects []Object) error {
	file := map[string][]any{}
	add := func(section string, item any) { file[section] = append(file[section], item) }
	addParameter := func(component, vhost, name string, value any) {
		add("parameters", map[string]any{"component": component, "vhost": vhost, "name": name, "value": value})
	}
	for _, object := range objects {
		switch o := object.(type) {
		case Vhost:
			if add("vhosts", o); len(o.Limits) > 0 {
				addParameter("vhost-limits", o.Name, "limits", o.Limits)
			}
		case TopicPermission:
			add("topic_permissions", o)
		case Policy:
			if o.Operator {
				addParameter("operator_policy", o.Vhost, o.Name, o)
			} else {
				add("policies", o)
			}
		case Binding:
			if o.Key().IsImport() {
				add("warren_imports", o)
			} else {
				add("bindings", o)
			}
		default:
			add(string(o.Key().Kind)+"s", o)
		}
	}
	return c.call(ctx, listTimeout, http.MethodPost, path("definitions"), file, nil)
}

// Account gives the login that the client uses for the management API.
func (c *Client) Account() *url.Userinfo { return c.location.managementUser }

// ListenerPort gives the port on which the broker speaks a protocol, such as amqp or amqp/ssl, or 0 if it does not say.
func (c *Client) ListenerPort(ctx context.Context, protocol string) (int, error) {
	var overview struct {
		Listeners []struct {
			Protocol string
			Port     int
		}
	}
	err := c.get(ctx, path("overview"), &overview)
	for _, listener := range overview.Listeners {
		if listener.Protocol == protocol {
			return listener.Port, nil
		}
	}
	return 0, err
}

// ShovelProgress is how far one of Warren's shovels is.
type ShovelProgress struct {
	Vhost string `json:"vhost"`
	Name  string `json:"name"`
	ShovelStatus
	// Pending counts the messages that it has received, and that are not confirmed yet.
	Pending int64 `json:"pending"`
}

// ShovelProgress gives that of every shovel on a Warren, in one call.
func (c *Client) ShovelProgress(ctx context.Context) (all []ShovelProgress, err error) {
	err = c.get(ctx, path("shovels"), &all)
	return all, err
}
