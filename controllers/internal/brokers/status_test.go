package brokers

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/ratelimit"
)

func TestOnlyALagWaitsToBeWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter, stored := ratelimit.New(), &v1beta1.BrokerStatus{Members: []v1beta1.BrokerMember{{}}}
		for i, step := range []struct {
			after  time.Duration
			member v1beta1.BrokerMember
			want   bool
		}{
			{0, v1beta1.BrokerMember{}, false},
			{0, v1beta1.BrokerMember{Ready: true}, true},
			{time.Second, v1beta1.BrokerMember{Lag: 7}, false},
			{0, v1beta1.BrokerMember{Ready: true}, true},
			{30 * time.Second, v1beta1.BrokerMember{Lag: 7}, true},
		} {
			time.Sleep(step.after)
			broker := &v1beta1.Broker{Status: v1beta1.BrokerStatus{Members: []v1beta1.BrokerMember{step.member}}}
			if got := isWorthWriting(limiter, broker, stored); got != step.want {
				t.Errorf("step %d, %+v: got %v", i, step.member, got)
			}
		}
	})
}
