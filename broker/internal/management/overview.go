package management

import (
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/node"
	"github.com/warrenmq/warren/internal/arguments"
)

const productName = "Warren"

// object is a reply that is made once for a request, and so needs no type of its own.
type object = map[string]any

func exchangeTypes() []object {
	names := []string{arguments.Direct, arguments.Fanout, arguments.Headers, arguments.Topic, arguments.ConsistentHash}
	return convert(names, func(name *string) object {
		return object{"name": *name, "description": *name + " exchange", "enabled": true}
	})
}

// overview sums up the vhosts and the connections that the user may see.
func (r *request) overview() (any, error) {
	vhosts, err := r.vhosts()
	if err != nil {
		return nil, err
	}
	var sum engine.Contents
	for i := range vhosts {
		sum.Add(&vhosts[i].Contents)
	}
	clients := r.Engine.CountClients(func(o engine.Origin) bool { return o.User == r.user.Name || r.user.SeesEveryVhost() })
	view := object{
		"product_name": productName, "product_version": r.Node.Version, "warren_extensions": extensions,
		"rabbitmq_version": node.RabbitMQVersion, "management_version": node.RabbitMQVersion,
		"cluster_name": r.clusterName(), "rates_mode": "basic", "default_queue_type": arguments.Classic, "exchange_types": exchangeTypes(),
		"message_stats": viewClientStats(&sum.Traffic),
		"queue_totals":  r.viewDepth(sum.Depth, &sum.Traffic),
		"object_totals": object{"queues": sum.Queues, "exchanges": sum.Exchanges, "consumers": sum.Consumers,
			"connections": clients.Connections, "channels": clients.Channels},
	}
	if r.user.SeesEveryVhost() {
		view["node"], view["churn_rates"] = r.Node.Name, viewChurn(r.Engine.Churn())
		view["listeners"] = convert(r.Node.Listeners, func(l *node.Listener) object {
			return object{"node": r.Node.Name, "protocol": l.Protocol, "ip_address": l.Address.Addr().String(), "port": l.Address.Port()}
		})
	}
	return view, nil
}

func viewChurn(c engine.Churn) object {
	return object{
		"connection_created": c.ConnectionsOpened, "connection_closed": c.ConnectionsClosed,
		"channel_created": c.ChannelsOpened, "channel_closed": c.ChannelsClosed,
		"queue_declared": c.QueuesDeclared, "queue_created": c.QueuesCreated, "queue_deleted": c.QueuesDeleted,
	}
}

func (r *request) version() (any, error) { return node.RabbitMQVersion, nil }

// listNothing answers for feature flags and deprecated features, of which Warren has none.
func (r *request) listNothing() (any, error) { return []object{}, nil }

func (r *request) nodes() []object {
	process, alarm := node.ReadProcess(), r.Engine.Alarm()
	own := object{
		"os_pid": strconv.Itoa(os.Getpid()), "uptime": time.Since(r.Node.Started).Milliseconds(), "processors": runtime.GOMAXPROCS(0),
		"mem_used": process.ResidentBytes, "mem_limit": r.Node.MemoryLimit, "mem_alarm": alarm != nil && alarm.Memory,
		"disk_free": r.Node.DiskFree(), "disk_free_limit": r.Node.DiskFreeLimit, "disk_free_alarm": alarm != nil && alarm.Disk,
		"fd_used": process.OpenFiles, "fd_total": process.MaxFiles, "exchange_types": exchangeTypes(),
	}
	return convert(r.Node.Cluster().Members, func(m *node.Member) object {
		view := object{"name": node.FullName(m.Name), "type": "disc", "running": m.Reachable, "being_drained": false, "partitions": []string{}}
		if view["name"] == r.Node.Name {
			maps.Copy(view, own)
		}
		return view
	})
}

func (r *request) getCluster() (any, error) { return r.Node.Cluster(), nil }

func (r *request) listNodes() (any, error) { return r.nodes(), nil }

func (r *request) getNode() (any, error) {
	return first(slices.DeleteFunc(r.nodes(), func(n object) bool { return n["name"] != r.name() }), nil)
}
