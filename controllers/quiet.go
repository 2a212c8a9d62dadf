package controllers

import (
	"context"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// lagInterval is the least time between a Broker's status write and one that only refreshes the lag.
const lagInterval = 30 * time.Second

// quiet keeps the polling of replicated Brokers from turning into writes, and into work for their resources.
type quiet struct {
	written sync.Map // from a Broker's name to the time of its last status write
	told    sync.Map // from a Broker's name to the outlook with which its resources were last woken
}

// outlook is all that a Broker's resources take from it.
type outlook struct {
	uid         types.UID
	generation  int64
	reason      string
	terminating bool
	endpoint    brokerclient.Endpoint
	session     *brokerclient.Session
	view        *brokerclient.View
}

func (q *quiet) forget(broker types.NamespacedName) {
	q.written.Delete(broker)
	q.told.Delete(broker)
}

// isWorthWriting reports whether a Broker's status has changed, by more than a lag that was written of late.
func (q *quiet) isWorthWriting(broker *v1beta1.Broker, saved *v1beta1.BrokerStatus) bool {
	if at, ok := q.written.Load(client.ObjectKeyFromObject(broker)); ok && time.Since(at.(time.Time)) < lagInterval {
		return !reflect.DeepEqual(withoutLag(&broker.Status), withoutLag(saved))
	}
	return !reflect.DeepEqual(&broker.Status, saved)
}

func withoutLag(status *v1beta1.BrokerStatus) *v1beta1.BrokerStatus {
	status = status.DeepCopy()
	for i := range status.Members {
		status.Members[i].Lag = 0
	}
	return status
}

// wakeResources wakes a Broker's resources, unless nothing that they can see has changed.
func (c *brokerController) wakeResources(ctx context.Context, broker *v1beta1.Broker) {
	name := client.ObjectKeyFromObject(broker)
	conn, _ := c.connections.get(name)
	terminating, err := c.terminating(ctx, broker.Namespace)
	now := outlook{
		uid: broker.UID, generation: broker.Generation, reason: readyCondition(&broker.Status.Status).Reason,
		terminating: terminating, endpoint: conn.endpoint, session: conn.session,
	}
	if conn.session != nil {
		now.view = conn.session.Health().View
	}
	// A session without a view has states that only its resources have seen.
	connecting := now.session != nil && now.view == nil
	if before, _ := c.quiet.told.Swap(name, now); before != now || connecting || err != nil {
		c.wakeAll(routine, brokerTopic(name))
	}
}
