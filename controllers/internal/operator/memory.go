package operator

import (
	"context"
	"fmt"
	"runtime/metrics"
	"time"

	"github.com/dustin/go-humanize"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warrenmq/warren/api/v1beta1"
)

const (
	// nearLimitPercent of the memory limit in use leaves the garbage collector little room.
	nearLimitPercent = 65
	memoryPoll       = 2 * time.Second
	memoryWarningGap = 10 * time.Minute
)

// WatchMemory warns in the log and on each Broker while the operator is near its limit, since a kill would leave no word.
func (o *Operator) WatchMemory(ctx context.Context, limit int64) {
	for wait := memoryPoll; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		used := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(used)
		if wait = memoryPoll; used[0].Value.Uint64() > uint64(limit/100*nearLimitPercent) {
			o.warnOfMemory(ctx, used[0].Value.Uint64(), uint64(limit))
			wait = memoryWarningGap
		}
	}
}

func (o *Operator) warnOfMemory(ctx context.Context, used, limit uint64) {
	warning := fmt.Sprintf("the operator uses %s of its memory limit of %s, because it keeps every resource in memory: "+
		"raise its limit (operator.resources in the chart) before it is killed", humanize.IBytes(used), humanize.IBytes(limit))
	log.FromContext(ctx).Error(nil, warning)
	brokers := &v1beta1.BrokerList{}
	if err := o.Cache.List(ctx, brokers); err != nil {
		return // the log has it
	}
	for i := range brokers.Items {
		o.Warning(&brokers.Items[i], "OperatorLowOnMemory", "%s", warning)
	}
}
