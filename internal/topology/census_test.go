package topology

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/brokerclient"
)

func quorumOnly(name, pattern string) brokerclient.Policy {
	return brokerclient.Policy{Vhost: "/", Name: name, Pattern: pattern, ApplyTo: "all", Definition: brokerclient.Table{"delivery-limit": int64(3)}}
}

func TestCensusThatFollowsListingsAgreesWithANewOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var following Census
	for range 200 {
		policy := quorumOnly("p", pick("", "", "", "", "[0-4]", "^(?!q1)"))
		objects := []brokerclient.Object{policy}
		for i := range random.IntN(10) {
			objects = append(objects, brokerclient.Queue{Vhost: pick("/", "/", "v"), Name: fmt.Sprint("q", i), Type: pick("classic", "quorum", "stream"), Policy: pick("p", "")})
		}
		before, listed := following.Of(policy)
		changed := following.Update(objects)
		var fresh Census
		fresh.Update(objects)
		got, _ := following.Of(policy)
		if want, _ := fresh.Of(policy); !reflect.DeepEqual(got, want) || (len(changed) == 0) != (listed && reflect.DeepEqual(before, got)) {
			t.Fatalf("got %+v after %+v with %v changed, want %+v", got, before, changed, want)
		}
	}
}

func TestCensusMatchesOnlyNewNames(t *testing.T) {
	policy := quorumOnly("p", "")
	objects := []brokerclient.Object{policy, brokerclient.Queue{Vhost: "/", Name: "old", Type: "classic"}}
	var census Census
	census.Update(objects)
	var tried []string
	census.tallies[policy.Key()].matches = func(name string) bool { tried = append(tried, name); return true }
	census.Update(append(objects, brokerclient.Queue{Vhost: "/", Name: "new", Type: "classic"}))
	if reach, _ := census.Of(policy); fmt.Sprint(*reach.PassedOver, tried) != "2 [new]" {
		t.Errorf("%d are passed over, and it tried %q", *reach.PassedOver, tried)
	}
}

func TestCensusGivesUpOnASlowPattern(t *testing.T) {
	t.Parallel()
	policy := quorumOnly("p", "^(?=a)(a+)+$")
	objects := []brokerclient.Object{policy}
	for i := range 1000 {
		objects = append(objects, brokerclient.Queue{Vhost: "/", Name: fmt.Sprint(strings.Repeat("a", 60), i), Type: "classic"})
	}
	var census Census
	census.Update(objects)
	if reach, listed := census.Of(policy); !listed || reach.PassedOver != nil {
		t.Errorf("got %+v", reach)
	}
}
