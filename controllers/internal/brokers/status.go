package brokers

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/ratelimit"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// report puts an outcome in a Broker's status, and writes that if it has changed. The message is the one for Ready.
func (r *reconciler) report(ctx context.Context, broker *v1beta1.Broker, stored *v1beta1.BrokerStatus, message string, outcome error) error {
	reason := v1beta1.ReasonReady
	if notReady, ok := errors.AsType[*conditions.Error](outcome); ok {
		reason, message = notReady.Reason, notReady.Message
	} else if outcome != nil {
		return nil
	}
	conditions.Set(&broker.Status.Status, broker.Generation, reason, message)
	if !isWorthWriting(r.Limiter, broker, stored) {
		return nil
	}
	if err := r.WriteStatus(ctx, broker); err != nil || reason == conditions.Ready(&stored.Status).Reason {
		return err
	}
	if conditions.IsStalled(reason) || reason == v1beta1.ReasonBrokerUnreachable || reason == v1beta1.ReasonDegraded || reason == v1beta1.ReasonNoMajority {
		r.Warning(broker, reason, "%s", message)
	} else {
		r.Event(broker, reason, "%s", message)
	}
	return nil
}

// isWorthWriting reports whether a Broker's status has changed, by more than a lag that was written of late.
func isWorthWriting(limiter ratelimit.Limiter, broker *v1beta1.Broker, stored *v1beta1.BrokerStatus) bool {
	return !reflect.DeepEqual(&broker.Status, stored) &&
		(limiter.Allow(ratelimit.LagReports, broker.UID) || !reflect.DeepEqual(withoutLag(&broker.Status), withoutLag(stored)))
}

func withoutLag(status *v1beta1.BrokerStatus) *v1beta1.BrokerStatus {
	status = status.DeepCopy()
	for i := range status.Members {
		status.Members[i].Lag = 0
	}
	return status
}

func setMembers(status *v1beta1.BrokerStatus, cluster *brokerclient.Cluster) {
	cluster = cmp.Or(cluster, &brokerclient.Cluster{})
	status.Leader, status.Members = cluster.Leader, nil
	for _, m := range cluster.Members {
		status.Members = append(status.Members, v1beta1.BrokerMember{Name: m.Name, Role: m.Role, Ready: m.Ready, Lag: m.Lag})
	}
	slices.SortFunc(status.Members, func(a, b v1beta1.BrokerMember) int { return strings.Compare(a.Name, b.Name) })
}

// unreachable tells a Broker that has never answered from one that no longer does.
func unreachable(broker *v1beta1.Broker, format string, args ...any) error {
	if broker.Status.Product == "" {
		return conditions.NotReady(v1beta1.ReasonWaitingForBroker, format, args...)
	}
	return conditions.NotReady(v1beta1.ReasonBrokerUnreachable, format, args...)
}
