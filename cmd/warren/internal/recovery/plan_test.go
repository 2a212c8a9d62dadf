package recovery

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
)

type report = *brokerclient.Cluster

// member is the voter id of the cluster whose voters are a, b and c.
func member(id string, term, index uint64) report {
	return &brokerclient.Cluster{Problem: "no leader", Log: &brokerclient.Log{
		State: stateMember, Cluster: "old", Member: id, Voters: []string{"a", "b", "c"}, Term: term, Index: index,
	}}
}

// recovered is a ready voter of the cluster that recovery 7 has founded.
func recovered(id string, voters ...string) report {
	return &brokerclient.Cluster{Leader: "w-0", Log: &brokerclient.Log{State: stateMember, Cluster: "new", Member: id, Voters: voters, Recovery: 7}}
}

func in(state string) report {
	return &brokerclient.Cluster{Problem: "no leader", Log: &brokerclient.Log{State: state}}
}

func stateOf(reports ...report) (s State) {
	for i, r := range reports {
		s.Replicas = append(s.Replicas, Replica{Name: fmt.Sprint("w-", i), Report: r, Silence: "its pod is Unschedulable"})
	}
	return s
}

func ordered(reports ...report) State {
	s := stateOf(reports...)
	s.Ordered, s.Ready = v1beta1.Recovery{Survivor: "w-0", Number: 7}, true
	return s
}

func TestTheBestLogIsChosenAndOnlyWithoutAMajority(t *testing.T) {
	leader := member("a", 1, 1)
	leader.Leader = "w-0"
	for name, c := range map[string]struct {
		state      State
		from, want string
	}{
		"one survivor":               {stateOf(in(stateEmpty), member("b", 1, 5), nil), "", "w-1"},
		"a later term":               {stateOf(member("a", 1, 9), member("learner", 2, 5), in(stateDamaged)), "", "w-1"},
		"a later recovery":           {stateOf(member("a", 9, 9), recovered("x", "x", "y"), nil), "", "w-1"},
		"a leader":                   {stateOf(leader, nil, nil), "", "w-0 leads"},
		"a majority that is cut":     {stateOf(member("a", 1, 5), member("b", 1, 6), nil), "", "a majority has its data (w-0, w-1)"},
		"a majority that has left":   {ordered(member("a", 1, 5), member("b", 1, 6), nil), "", "w-1"},
		"nothing sound":              {stateOf(in(stateDamaged), in(stateEmpty), nil), "", "no replica that answers has sound data"},
		"one that is starting":       {stateOf(member("a", 1, 5), in(stateStarting), nil), "", "w-1 is still reading"},
		"the first release":          {stateOf(&brokerclient.Cluster{}, nil, nil), "", "upgrade the Broker's image"},
		"two histories":              {stateOf(member("a", 1, 5), in(stateSingle), nil), "", "choose one with --from"},
		"two histories and a choice": {stateOf(member("a", 1, 5), in(stateSingle), nil), "w-1", "w-1"},
		"a worse choice":             {stateOf(member("a", 1, 5), member("learner", 1, 4), nil), "w-1", "lacks what w-0 has"},
		"a silent choice":            {stateOf(member("a", 1, 5), nil, nil), "w-1", "no replica that answers with sound data"},
	} {
		survivor, err := c.state.Choose(c.from)
		if refusal := strings.Contains(c.want, " "); refusal && !strings.Contains(fmt.Sprint(err), c.want) || !refusal && survivor.Name != c.want {
			t.Errorf("%s: got %q and %v, want %q", name, survivor.Name, err, c.want)
		}
	}
}

func TestARunTakesUpWhereTheLastStopped(t *testing.T) {
	for name, c := range map[string]struct {
		state                 State
		underWay, stuck, done bool
	}{
		"none ordered":           {state: stateOf(member("a", 1, 5), nil, nil)},
		"the survivor restarts":  {state: ordered(nil, member("b", 1, 1), in(stateEmpty)), underWay: true},
		"it waits for others":    {state: ordered(member("a", 1, 5), nil, nil), underWay: true},
		"a better one is back":   {state: ordered(member("a", 1, 5), member("b", 1, 6), nil), stuck: true},
		"the survivor is wiped":  {state: ordered(in(stateEmpty), member("b", 1, 1), nil), stuck: true},
		"one is still to join":   {state: ordered(recovered("x", "x", "y"), recovered("y", "x", "y"), member("c", 1, 9)), underWay: true},
		"all have joined":        {state: ordered(recovered("x", "x", "y", "z"), recovered("y", "x", "y", "z"), recovered("z", "x", "y", "z")), done: true},
		"one is down, long past": {state: ordered(recovered("x", "x", "y", "z"), recovered("y", "x", "y", "z"), nil)},
		"the majority goes anew": {state: ordered(recovered("x", "x", "y"), in(stateEmpty), nil)},
	} {
		if s := c.state; s.IsUnderWay() != c.underWay || s.IsStuck() != c.stuck || s.IsDone() != c.done {
			t.Errorf("%s: under way is %v, stuck %v and done %v", name, s.IsUnderWay(), s.IsStuck(), s.IsDone())
		}
	}
}

func TestWhatIsChosenIsNeverStuck(t *testing.T) {
	random, chosen := rand.New(rand.NewPCG(1, 2)), 0
	for range 2000 {
		var reports []report
		for _, id := range []string{"a", "b", "c", "d", "e"} {
			old := member(id, random.Uint64N(3), random.Uint64N(3))
			reports = append(reports, []report{nil, in(stateEmpty), in(stateDamaged), in(stateSingle), old, old, recovered(id, "a", "d", "e")}[random.IntN(7)])
		}
		s := stateOf(reports...)
		survivor, err := s.Choose([]string{"", "w-1"}[random.IntN(2)])
		if err != nil {
			continue
		}
		chosen++
		// A clock that is behind must not give a number that was used.
		if s.Ordered = (v1beta1.Recovery{Survivor: survivor.Name, Number: s.NextNumber(1)}); !s.isPending() || s.IsStuck() {
			t.Fatalf("%s is ordered in vain:\n%s", s.Ordered, s.Table())
		}
	}
	if chosen < 100 {
		t.Errorf("only %d had a survivor", chosen)
	}
}

func TestThePlanNamesTheReplicasThatDoNotAnswer(t *testing.T) {
	s := stateOf(nil, member("b", 2, 5), nil)
	s.Replicas[2].Silence = "\x1b[2J"
	plan := s.Table() + s.Consequences(s.Replicas[1])
	for _, want := range []string{"unknown: its pod is Unschedulable", `\x1b`, "batch 5 of term 2", "no answer from w-0, w-2, which may hold more", "when 1 more pod can start"} {
		if !strings.Contains(plan, want) {
			t.Errorf("the plan lacks %q:\n%s", want, plan)
		}
	}
}
