package sessions

import (
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

func TestAResourceWaitsForItsOwnBrokerAndNoLongerThanTheStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var start Start
		answers, hangs, began := types.NamespacedName{Name: "answers"}, types.NamespacedName{Name: "hangs"}, time.Now()
		time.AfterFunc(time.Second, func() { start.Heard(answers); start.Heard(answers) })
		for _, step := range []struct {
			broker types.NamespacedName
			until  time.Duration
		}{{answers, time.Second}, {hangs, startPatience}, {hangs, startPatience}} {
			if start.Await(t.Context(), step.broker); time.Since(began) != step.until {
				t.Errorf("the wait for %s ended at %s, and not at %s", step.broker, time.Since(began), step.until)
			}
		}
	})
}
