package conditions

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
)

func TestNoFailedCallToABrokerLeavesAResourceReady(t *testing.T) {
	for reason, err := range map[string]error{
		v1beta1.ReasonWaitingForDependency: fmt.Errorf("binding: %w", brokerclient.ErrNotFound),
		v1beta1.ReasonRejected:             &brokerclient.RefusedError{},
	} {
		if got := FromBroker(types.NamespacedName{}, err); Reason(got) != reason {
			t.Errorf("%v gives %v, want the reason %s", err, got, reason)
		}
	}
}
