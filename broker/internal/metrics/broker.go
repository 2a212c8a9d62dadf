package metrics

import (
	"encoding/json"
	"net/http"
	"runtime"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/node"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/broker/internal/store"
)

// counterSum is a metric that sums up some of the engine's counters.
type counterSum struct {
	name, help string
	of         []stats.Counter
}

func sumOf(name, help string, of ...stats.Counter) counterSum { return counterSum{name, help, of} }

func (c *counterSum) sum(counts *stats.Counts) (total uint64) {
	for _, counter := range c.of {
		total += counts[counter]
	}
	return total
}

var messageCounters = []counterSum{
	sumOf("global_messages_received_total", "Messages published.", stats.Published),
	sumOf("global_messages_received_confirm_total", "Messages published that expect a confirm.", stats.PublishedForConfirm),
	sumOf("global_messages_confirmed_total", "Messages taken from publishers that expect a confirm.", stats.Confirmed),
	sumOf("global_messages_routed_total", "Copies routed to queues.", stats.Routed),
	sumOf("global_messages_unroutable_dropped_total", "Messages that reached no queue and were dropped.", stats.DroppedUnroutable),
	sumOf("global_messages_unroutable_returned_total", "Messages that reached no queue and were returned.", stats.ReturnedUnroutable),
	sumOf("global_messages_delivered_total", "Messages delivered.", stats.Delivered, stats.DeliveredNoAck, stats.Got, stats.GotNoAck),
	sumOf("global_messages_delivered_consume_manual_ack_total", "Messages delivered to consumers that acknowledge.", stats.Delivered),
	sumOf("global_messages_delivered_consume_auto_ack_total", "Messages delivered to consumers that do not acknowledge.", stats.DeliveredNoAck),
	sumOf("global_messages_delivered_get_manual_ack_total", "Messages taken by a get that acknowledges.", stats.Got),
	sumOf("global_messages_delivered_get_auto_ack_total", "Messages taken by a get that does not acknowledge.", stats.GotNoAck),
	sumOf("global_messages_get_empty_total", "Gets that found no message.", stats.GotEmpty),
	sumOf("global_messages_redelivered_total", "Messages delivered again.", stats.Redelivered),
	sumOf("global_messages_acknowledged_total", "Messages acknowledged.", stats.Acknowledged),
	sumOf("global_messages_dead_lettered_total", "Messages dead-lettered.", stats.DeadLettered),
}

// identify sends what RabbitMQ's dashboard joins every query with.
func (s Source) identify(out series, e *engine.Engine, endpoint string) {
	cluster := []string{"rabbitmq_cluster", s.Node.ClusterName()}
	if e != nil {
		cluster = []string{"rabbitmq_cluster", e.ClusterName(s.Node.ClusterName()), "rabbitmq_cluster_permanent_id", e.ClusterID()}
	}
	add(out, "rabbitmq_identity_info", "The node and its cluster.", 1, append(cluster, "rabbitmq_node", s.Node.Name, "rabbitmq_endpoint", endpoint)...)
	add(out, "rabbitmq_build_info", "The release of RabbitMQ whose behaviour this broker matches.", 1, "rabbitmq_version", engine.RabbitMQVersion)
	add(out, "warren_build_info", "The release of Warren.", 1, "version", s.Node.Version, "go_version", runtime.Version())
}

// collectTotals is the whole of /metrics, but for the cluster and the runtime.
func (s Source) collectTotals(out series) {
	totals := s.collectBroker(out, s.Engine(), "aggregated")
	if totals == nil {
		return
	}
	for _, gauge := range depthGauges {
		add(out, "rabbitmq_"+gauge.name, gauge.help, gauge.read(&totals.Depth))
	}
	for _, c := range unroutable {
		add(out, "rabbitmq_channel_"+c.name, c.help, c.sum(&totals.Traffic.Counts))
	}
}

// collectBroker sends the series that no object has under the same name. Without an engine it gives no totals.
func (s Source) collectBroker(out series, e *engine.Engine, endpoint string) *engine.Totals {
	s.identify(out, e, endpoint)
	s.collectNode(out)
	out.flag("warren_engine_running", "Whether this node holds the queues.", e != nil)
	if e == nil {
		return nil
	}
	alarm, totals := e.Alarm(), e.Totals()
	out.flag("rabbitmq_alarms_memory_used_watermark", "Whether memory is short, and publishers are blocked.", alarm != nil && alarm.Memory)
	out.flag("rabbitmq_alarms_free_disk_space_watermark", "Whether disk is short, and publishers are blocked.", alarm != nil && alarm.Disk)
	collectObjects(out, &totals, e.CountClients(func(engine.ClientInfo) bool { return true }))
	collectChurn(out, "rabbitmq_", e.Churn())
	collectMessages(out, &totals)
	collectDelays(out, &totals)
	collectDeduplication(out, &totals)
	collectMQTT(out, &totals.MQTT)
	collectImports(out, &totals)
	collectBlocked(out, e.BlockedVhosts())
	collectShovels(out, s.Shovels())
	collectStore(out, &totals.Store)
	collectProblems(out, e, &totals)
	return &totals
}

func (s Source) collectNode(out series) {
	usage := s.Node.Usage()
	collectUsage(out, "rabbitmq_", usage)
	collectLimits(out, "rabbitmq_", usage)
	out.flag("rabbitmq_alarms_file_descriptor_limit", "Whether 95% of the file descriptors are in use.", usage.OpenFiles*20 > usage.MaxFiles*19)
	if expiry := s.Node.CertificateExpiry(); !expiry.IsZero() {
		add(out, "warren_tls_certificate_expiry_timestamp_seconds", "When the TLS certificate ends.", expiry.Unix())
	}
}

func collectUsage(out series, prefix string, u *node.Usage) {
	add(out, prefix+"process_resident_memory_bytes", "Resident memory.", u.Memory.Resident)
	add(out, prefix+"disk_space_available_bytes", "Free disk for the data folder.", u.DiskFree)
	add(out, prefix+"process_open_fds", "Open file descriptors.", u.OpenFiles)
}

func collectLimits(out series, prefix string, u *node.Usage) {
	add(out, prefix+"erlang_uptime_seconds", "Time since the broker started.", u.Uptime.Seconds())
	add(out, prefix+"resident_memory_limit_bytes", "Memory in use at which publishers are blocked.", u.MemoryLimit)
	add(out, prefix+"disk_space_available_limit_bytes", "Free disk at which publishers are blocked.", u.DiskFreeLimit)
	add(out, prefix+"process_max_fds", "The limit on file descriptors.", u.MaxFiles)
}

func (s Source) collectMemory(out series) {
	s.identify(out, s.Engine(), "memory-breakdown")
	m := s.Node.Usage().Memory
	add(out, "rabbitmq_memory_code_module_bytes", "The resident part of the program's file.", m.Code)
	add(out, "rabbitmq_memory_other_erlang_process_bytes", "Go's heap in use, and its stacks.", m.Objects)
	add(out, "rabbitmq_memory_other_system_bytes", "Go's own bookkeeping.", m.Runtime)
	add(out, "rabbitmq_memory_runtime_allocated_unused_bytes", "What Go holds for objects to come.", m.Unused)
	add(out, "rabbitmq_memory_runtime_reserved_unallocated_bytes", "Resident memory that nothing accounts for.", m.Unallocated())
}

func collectObjects(out series, totals *engine.Totals, clients engine.ClientCounts) {
	add(out, "warren_vhosts", "Virtual hosts.", totals.Vhosts)
	add(out, "rabbitmq_queues", "Queues.", totals.Queues)
	add(out, "rabbitmq_connections", "Open connections.", clients.Connections)
	add(out, "rabbitmq_channels", "Open channels.", clients.Channels)
	add(out, "rabbitmq_global_publishers", "Open channels that have published.", clients.Publishers)
	for _, name := range []string{"rabbitmq_consumers", "rabbitmq_global_consumers"} {
		add(out, name, "Consumers.", totals.Consumers)
	}
}

func collectChurn(out series, prefix string, churn *stats.Churn) {
	add(out, prefix+"connections_opened_total", "Connections opened.", churn.ConnectionsOpened.Load())
	add(out, prefix+"connections_closed_total", "Connections closed.", churn.ConnectionsClosed.Load())
	add(out, prefix+"channels_opened_total", "Channels opened.", churn.ChannelsOpened.Load())
	add(out, prefix+"channels_closed_total", "Channels closed.", churn.ChannelsClosed.Load())
	add(out, prefix+"queues_declared_total", "Declarations of queues.", churn.QueuesDeclared.Load())
	add(out, prefix+"queues_created_total", "Queues created.", churn.QueuesCreated.Load())
	add(out, prefix+"queues_deleted_total", "Queues deleted.", churn.QueuesDeleted.Load())
}

func collectMessages(out series, totals *engine.Totals) {
	for _, c := range messageCounters {
		add(out, "rabbitmq_"+c.name, c.help, c.sum(&totals.Traffic.Counts))
	}
	bound := func(i int) float64 { return float64(stats.SizeBuckets[i]) }
	out.histogram("rabbitmq_message_size_bytes", "Sizes of published bodies.", bound, totals.Sizes.Buckets[:], float64(totals.Sizes.Sum))
}

func collectDelays(out series, totals *engine.Totals) {
	add(out, "warren_delayed_messages", "Messages that wait for their time, or for a retry, in all queues.", totals.Delayed)
	add(out, "warren_delayed_bytes", "Bytes in the bodies of delayed messages, in all queues.", totals.DelayedBytes)
	add(out, "warren_"+timedOut.name, timedOut.help, timedOut.sum(&totals.Traffic.Counts))
}

func collectDeduplication(out series, totals *engine.Totals) {
	add(out, "warren_"+deduplicated.name, deduplicated.help, deduplicated.sum(&totals.Traffic.Counts))
	add(out, "warren_deduplication_memory_bytes", "Memory of the ids that queues and exchanges remember.", totals.IDBytes)
	add(out, "warren_deduplication_memory_limit_bytes", "The most memory for ids. One queue may take three quarters of what the others leave.", totals.IDBytesLimit)
}

func collectMQTT(out series, totals *engine.MQTTTotals) {
	add(out, "warren_mqtt_sessions", "Sessions of MQTT 5, whether or not their clients are connected.", totals.Sessions)
	add(out, "warren_mqtt_shared_subscriptions", "Shared subscriptions that have a member.", totals.SharedSubscriptions)
	add(out, "warren_mqtt_session_bytes", "Size of the stored sessions of MQTT 5, with their delayed wills.", totals.SessionBytes)
	add(out, "warren_mqtt_session_limit_bytes", "The most for those sessions. One vhost may take three quarters of what the others leave.", totals.SessionBytesLimit)
}

func collectImports(out series, totals *engine.Totals) {
	add(out, "warren_imports", "Bindings across vhosts.", totals.Imports)
	add(out, "warren_messages_imported_total", "Copies that imports have routed to queues.", totals.Imported)
	add(out, "warren_imported_messages_dropped_total", "Imported copies that were neither queued nor parked.", totals.ImportsDropped)
}

// collectBlocked names no vhost, since it is served without a login.
func collectBlocked(out series, blocked engine.BlockedVhosts) {
	for reason, vhosts := range map[string]int{"max-bytes": blocked.Limit, "disk": blocked.Disk, "memory": blocked.Memory, "importer": blocked.Importer} {
		add(out, "warren_vhosts_blocked", "Vhosts whose publishers alone are blocked.", vhosts, "reason", reason)
	}
}

func collectStore(out series, s *store.Stats) {
	bound := func(i int) float64 { return store.SyncBuckets[i].Seconds() }
	out.histogram("warren_store_sync_seconds", "Time to write and sync one batch.", bound, s.SyncCounts[:], s.SyncTime.Seconds())
	add(out, "warren_store_written_bytes_total", "Bytes written to the data folder.", s.BytesWritten)
	add(out, "warren_store_checkpoints_total", "Checkpoints of the log.", s.Checkpoints)
	add(out, "warren_store_disk_bytes", "Bytes in the log, the backlog files and the manifest.", s.DiskBytes)
	add(out, "warren_store_files", "Files of the log, the backlog and the manifest.", s.Files)
	add(out, "warren_store_reserve_bytes", "Disk held back so that queues can drain when the rest is full.", s.ReserveBytes)
}

// collectProblems sends what somebody should look at: parked messages, damage and panics. It has gauges
// beside the counters, since a restart resets a counter and resolves nothing.
func collectProblems(out series, e *engine.Engine, totals *engine.Totals) {
	for i, reason := range engine.ParkedReasons {
		add(out, "warren_messages_parked_total", "Messages parked in warren.parked.", totals.ParkedFor[i], "reason", string(reason))
	}
	add(out, "warren_parked_messages", "Messages that are now in warren.parked, in all vhosts.", totals.Parked)
	add(out, "warren_messages_damaged_total", "Messages that left their queue because they were damaged on disk.", totals.Damaged)
	add(out, "warren_store_damaged_files", "Files in the data folder that hold what was set aside as damaged.", e.DamagedFiles())
	add(out, "warren_panics_total", "Panics that were contained.", totals.Panics)
	backups, restores := e.Jobs()
	add(out, "warren_backups_total", "Backups that the broker has sent whole.", backups.Succeeded)
	add(out, "warren_backups_failed_total", "Backups that began and were not finished.", backups.Failed)
	add(out, "warren_restores_total", "Backups that were restored.", restores.Succeeded)
	add(out, "warren_restores_failed_total", "Restores that were refused or not finished.", restores.Failed)
}

// serveCluster answers from this node alone, so that it also does without a majority.
func (s Source) serveCluster(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(s.Node.Cluster()) // fails only if the client has gone
}

func (s Source) collectCluster(out series) {
	cluster, ready, unreachable := s.Node.Cluster(), 0, 0
	for _, m := range cluster.Members {
		add(out, "warren_cluster_member_lag_batches", "Committed batches of the log that a member is not known to have.", m.Lag, "member", m.Name)
		if m.Ready {
			ready++
		}
		if !m.Reachable {
			unreachable++
		}
	}
	add(out, "rabbitmq_unreachable_cluster_peers_count", "Members that do not answer.", unreachable)
	add(out, "warren_cluster_members", "Members of the cluster.", len(cluster.Members))
	add(out, "warren_cluster_members_ready", "Members that vote and have caught up.", ready)
	add(out, "warren_cluster_term", "Raft's term, which rises with each election.", cluster.Term)
	out.flag("warren_cluster_has_leader", "Whether this node knows of a leader.", cluster.Leader != "")
	out.flag("warren_cluster_is_leader", "Whether this node leads.", cluster.Leader == cluster.Node)
}
