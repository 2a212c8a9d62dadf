package management

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/node"
	"github.com/warrenmq/warren/internal/arguments"
)

var healthy = object{"status": "ok"}

func unhealthy(reason string, particulars object) (any, error) {
	particulars["status"], particulars["reason"] = "failed", reason
	return response{http.StatusServiceUnavailable, particulars}, nil
}

func (r *request) checkAlarms() (any, error) {
	alarm := r.Engine.Alarm()
	if alarm == nil {
		return healthy, nil
	}
	var alarms []object
	if alarm.Memory {
		alarms = append(alarms, object{"node": r.Node.Name, "resource": "memory"})
	}
	if alarm.Disk {
		alarms = append(alarms, object{"node": r.Node.Name, "resource": "disk"})
	}
	return unhealthy("publishers are blocked: the broker is "+alarm.Reason(), object{"alarms": alarms})
}

var daysIn = map[string]int{"days": 1, "weeks": 7, "months": 30, "years": 365}

func (r *request) checkCertificate() (any, error) {
	count, err := strconv.ParseUint(r.parameters["within"], 10, 16)
	days := daysIn[r.parameters["unit"]]
	if err != nil || days == 0 {
		return nil, badRequest("give a number, and then days, weeks, months or years")
	}
	expiry := r.Node.CertificateExpiry()
	if expiry.IsZero() || expiry.After(time.Now().AddDate(0, 0, int(count)*days)) {
		return healthy, nil
	}
	return unhealthy("the TLS certificate is expiring", object{"expired": []object{{"node": r.Node.Name, "certificate_expires_on": expiry}}})
}

func (r *request) checkPort() (any, error) {
	port, err := strconv.ParseUint(r.parameters["port"], 10, 16)
	if err != nil {
		return nil, badRequest("%q is not a port", r.parameters["port"])
	}
	ports := mapSlice(r.Node.Listeners, func(l *node.Listener) uint64 { return uint64(l.Address.Port()) })
	if slices.Contains(ports, port) {
		return object{"status": "ok", "port": port}, nil
	}
	return unhealthy("no listener has that port", object{"missing": port, "ports": ports})
}

// protocolAliases has the other names under which tools ask for a listener.
var protocolAliases = map[string]string{
	"amqp091": "amqp", "amqp0-9-1": "amqp", "amqp10": "amqp", "amqp1.0": "amqp", "amqps": "amqp/ssl",
	"mqtts": "mqtt/ssl", "stomps": "stomp/ssl", "prometheus": "http/prometheus", "management": "http",
}

func (r *request) checkProtocols() (any, error) {
	served := mapSlice(r.Node.Listeners, func(l *node.Listener) string { return l.Protocol })
	missing := slices.DeleteFunc(strings.Split(strings.ToLower(r.parameters["protocols"]), ","), func(name string) bool {
		return slices.Contains(served, name) || slices.Contains(served, protocolAliases[name])
	})
	if len(missing) == 0 {
		return object{"status": "ok", "protocols": served}, nil
	}
	return unhealthy("no listener has that protocol", object{"missing": missing, "protocols": served})
}

func (r *request) checkConnectionLimit() (any, error) {
	if r.Engine.AtConnectionLimit() {
		return unhealthy("the connection limit is reached (--max-connections)", object{})
	}
	return r.checkInService()
}

// checkInService passes if the broker can store a change. No vhost can fail by itself.
func (r *request) checkInService() (any, error) {
	if err := r.Engine.Probe(); err != nil {
		return unhealthy(err.Error(), object{})
	}
	return healthy, nil
}

// checkQuorum asks whether stopping a ready node would cost the others their majority. The leader
// answers for all, so it cannot tell which one is meant.
func (r *request) checkQuorum() (any, error) {
	critical := r.Node.Cluster().CriticalVoters()
	if len(critical) == 0 {
		return r.checkInService()
	}
	queues, err := collectFromVhosts(r, r.Engine.Queues)
	if err != nil {
		return nil, err
	}
	queues = slices.DeleteFunc(queues, func(q engine.QueueState) bool { return !arguments.LookupQueueType(q.Settings.Type).Replicated })
	endangered := mapSlice(queues, func(q *engine.QueueState) object {
		return object{"name": q.Name, "virtual_host": q.Vhost, "type": q.Settings.Type, "readable_name": "queue '" + q.Name + "' in vhost '" + q.Vhost + "'"}
	})
	return unhealthy("the cluster has no majority without any one of these nodes", object{"nodes": critical, "queues": endangered})
}

func (r *request) checkClusterSize() (any, error) {
	cluster := r.Node.Cluster()
	missing := slices.DeleteFunc(slices.Clone(cluster.Peers), func(name string) bool {
		return slices.ContainsFunc(cluster.Members, func(m node.Member) bool { return m.Name == name && m.Reachable })
	})
	if len(missing) > 0 {
		return unhealthy("not every node in --peers is a running member", object{"nodes": missing})
	}
	return healthy, nil
}

func (r *request) checkNode() (any, error) {
	m, err := r.member()
	if err != nil {
		return nil, err
	}
	if !m.Ready {
		return unhealthy("the node is not ready", object{})
	}
	return r.checkInService()
}

// checkLeader passes whatever queues the path names: the node that answers leads them all.
func (r *request) checkLeader() (any, error) {
	if _, err := r.vhosts(); err != nil {
		return nil, err
	}
	return r.checkInService()
}
