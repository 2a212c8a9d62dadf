package management

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/node"
)

// members gives the cluster's members, with this node's usage as it is now.
func (r *request) members() []node.Member {
	all := slices.Clone(r.Node.Cluster().Members)
	for i := range all {
		if node.FullName(all[i].Name) == r.Node.Name {
			all[i].Usage = r.Node.Usage()
		}
	}
	return all
}

// member gives the one in the path.
func (r *request) member() (node.Member, error) {
	return first(slices.DeleteFunc(r.members(), func(m node.Member) bool { return node.FullName(m.Name) != r.parameters["node"] }), nil)
}

func (r *request) viewNode(m *node.Member) object {
	name, u := node.FullName(m.Name), m.Usage
	view := object{"name": name, "type": "disc", "running": m.Reachable, "being_drained": false, "partitions": []string{}}
	if u == nil {
		return view
	}
	// Only the leader's memory blocks publishers, and any voter's disk does.
	memoryAlarm, diskAlarm := false, u.DiskFree < u.DiskFreeLimit
	if name == r.Node.Name {
		alarm := r.Engine.Alarm()
		memoryAlarm, diskAlarm = alarm != nil && alarm.Memory, alarm != nil && alarm.Disk
	}
	maps.Copy(view, object{
		"os_pid": strconv.Itoa(u.PID), "uptime": u.Uptime.Milliseconds(), "processors": u.Processors,
		"mem_used": u.Memory.Resident, "mem_limit": u.MemoryLimit, "mem_alarm": memoryAlarm, "mem_calculation_strategy": memoryStrategy,
		"disk_free": u.DiskFree, "disk_free_limit": u.DiskFreeLimit, "disk_free_alarm": diskAlarm,
		"fd_used": u.OpenFiles, "fd_total": u.MaxFiles, "io_read_bytes": u.DiskRead, "io_write_bytes": u.DiskWritten,
		"proc_used": u.Goroutines, "proc_total": maxGoroutines, "run_queue": u.Runnable,
		"gc_num": u.Collections, "gc_bytes_reclaimed": u.CollectedBytes,
		"rabbitmq_version": engine.RabbitMQVersion, "rates_mode": ratesMode, "exchange_types": exchangeTypes(),
		"enabled_plugins": pluginsFor(u.Protocols), "applications": []object{},
	})
	return view
}

const (
	memoryStrategy = "rss"
	// maxGoroutines is as many as Go can count. It sets no other limit, and alerts divide by this.
	maxGoroutines = math.MaxInt32
)

// listenerPlugins has the plugin that RabbitMQ needs for a listener's protocol, with or without TLS.
var listenerPlugins = map[string]string{
	"http": "rabbitmq_management", "http/prometheus": "rabbitmq_prometheus",
	"mqtt": "rabbitmq_mqtt", "http/web-mqtt": "rabbitmq_web_mqtt", "stomp": "rabbitmq_stomp", "http/web-stomp": "rabbitmq_web_stomp",
}

// pluginsFor names the plugins of RabbitMQ whose work a node with those listeners does.
func pluginsFor(protocols []string) []string {
	plugins := []string{"rabbitmq_consistent_hash_exchange", "rabbitmq_event_exchange"}
	for _, protocol := range protocols {
		if plugin, needed := listenerPlugins[strings.TrimSuffix(strings.Replace(protocol, "https", "http", 1), "/ssl")]; needed {
			plugins = append(plugins, plugin)
		}
	}
	slices.Sort(plugins)
	return slices.Compact(plugins)
}

func (r *request) getCluster() (any, error) { return r.Node.Cluster(), nil }

func (r *request) listNodes() (any, error) { return mapSlice(r.members(), r.viewNode), nil }

func (r *request) getNode() (any, error) {
	m, err := r.member()
	view := r.viewNode(&m)
	if r.query.Get("memory") == "true" {
		view["memory"] = viewMemory(m.Usage)
	}
	return view, err
}

// erlangMemory has the kinds of Erlang process and table, which typed clients require. Warren has no memory of these kinds.
var erlangMemory = []string{
	"connection_readers", "connection_writers", "connection_channels", "connection_other", "queue_procs",
	"quorum_queue_procs", "quorum_queue_dlx_procs", "stream_queue_procs", "stream_queue_replica_reader_procs", "stream_queue_coordinator_procs",
	"plugins", "metadata_store", "metrics", "mgmt_db", "quorum_ets", "mnesia", "metadata_store_ets", "other_ets", "binary", "msg_index", "atom",
}

// notAvailable is RabbitMQ's answer for the memory of a node that it cannot ask.
const notAvailable = "not_available"

// memoryBreakdown divides a node's memory under RabbitMQ's names, and gives each part as measure makes it.
func memoryBreakdown(m node.Memory, measure func(bytes uint64) uint64) object {
	shares := object{
		"code": measure(m.Code), "other_proc": measure(m.Objects), "other_system": measure(m.Runtime),
		"allocated_unused": measure(m.Unused), "reserved_unallocated": measure(m.Unallocated()),
	}
	for _, kind := range erlangMemory {
		shares[kind] = 0
	}
	return shares
}

func viewMemory(u *node.Usage) any {
	if u == nil {
		return notAvailable
	}
	m := u.Memory
	view := memoryBreakdown(m, func(bytes uint64) uint64 { return bytes })
	view["strategy"], view["total"] = memoryStrategy, object{"rss": m.Resident, "allocated": m.Allocated(), "erlang": m.Used()}
	return view
}

func (r *request) getMemory() (any, error) {
	m, err := r.member()
	return object{"memory": viewMemory(m.Usage)}, err
}

// getRelativeMemory gives percentages, rounded up.
func (r *request) getRelativeMemory() (any, error) {
	m, err := r.member()
	if m.Usage == nil {
		return object{"memory": notAvailable}, err
	}
	whole := max(m.Usage.Memory.Resident, m.Usage.Memory.Allocated(), 1)
	view := memoryBreakdown(m.Usage.Memory, func(bytes uint64) uint64 { return (100*bytes + whole - 1) / whole })
	view["total"] = 100
	return object{"memory": view}, nil
}

// replicaSet says where a quorum queue is kept, which is wherever the log is.
type replicaSet struct{ members, online []string }

func (r *request) replicas() replicaSet {
	if set := &r.replicaSet; set.members == nil {
		for _, m := range r.Node.Cluster().Members {
			if set.members = append(set.members, node.FullName(m.Name)); m.Reachable {
				set.online = append(set.online, node.FullName(m.Name))
			}
		}
	}
	return r.replicaSet
}
