package controllers

import (
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
)

func TestOnlyALagWaitsToBeWritten(t *testing.T) {
	saved := &v1beta1.BrokerStatus{Members: []v1beta1.BrokerMember{{Name: "w-0"}}}
	for _, test := range []struct {
		member v1beta1.BrokerMember
		age    time.Duration
		want   bool
	}{
		{v1beta1.BrokerMember{Name: "w-0"}, lagInterval, false},
		{v1beta1.BrokerMember{Name: "w-0", Lag: 7}, 0, false},
		{v1beta1.BrokerMember{Name: "w-0", Lag: 7}, lagInterval, true},
		{v1beta1.BrokerMember{Name: "w-0", Ready: true}, 0, true},
	} {
		var q quiet
		broker := &v1beta1.Broker{Status: v1beta1.BrokerStatus{Members: []v1beta1.BrokerMember{test.member}}}
		q.written.Store(client.ObjectKeyFromObject(broker), time.Now().Add(-test.age))
		if got := q.isWorthWriting(broker, saved); got != test.want {
			t.Errorf("%+v, %v after the last write: got %v", test.member, test.age, got)
		}
	}
}
