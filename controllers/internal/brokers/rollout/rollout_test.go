package rollout

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/brokerclient"
)

// cluster reads pods as words, such as "lead old, old, down". A pod with no word is a current follower that serves.
//
//	lead     it leads
//	old      it has an older template
//	gone     it is being replaced
//	down     its container does not run
//	mute     it runs, and the operator cannot reach it
//	behind   it answers, and is not ready
//	lagging  the leader finds it not ready, and the kubelet does not know yet
//	new      the kubelet does not find it ready yet
//	outside  it is no member
//	rekeyed  it has another peer secret
//	lists5   it was started with five peers, whatever is wanted
func cluster(text string, wanted int) (pods []Pod) {
	var leader string
	var members []brokerclient.Member
	var reports []*brokerclient.Cluster
	for ordinal, words := range strings.Split(text, ",") {
		is := func(wanted ...string) bool {
			return slices.ContainsFunc(strings.Fields(words), func(word string) bool { return slices.Contains(wanted, word) })
		}
		pod := Pod{
			Name: fmt.Sprint("w-", ordinal), Stale: is("old"), OldSecret: is("rekeyed"), Problem: "silent",
			Running: !is("gone", "down"), Ready: !is("gone", "down", "behind", "outside", "new"),
		}
		if !is("gone", "down", "mute") {
			pod.Report = &brokerclient.Cluster{Peers: []string{"w-0", "w-1", "w-2", "w-3", "w-4"}}
			if !is("lists5") {
				pod.Report.Peers = pod.Report.Peers[:wanted]
			}
			if is("behind", "outside") {
				pod.Report.Problem = "not ready"
			}
		}
		if is("lead") {
			leader, pod.Report.Leader = pod.Name, pod.Name
		}
		if !is("outside") {
			// The leader has not noticed yet that a pod is gone.
			members = append(members, brokerclient.Member{Name: pod.Name, Role: "follower", Ready: !is("down", "behind", "lagging")})
			reports = append(reports, pod.Report)
		}
		pods = append(pods, pod)
	}
	for _, report := range reports {
		if report != nil {
			if report.Members = members; report.Leader == "" {
				report.Leader = leader
			}
		}
	}
	return pods
}

func TestNextStep(t *testing.T) {
	for _, test := range []struct {
		name, pods string
		wanted     int
		state      State
		action     string
	}{
		{"a cluster as specified is left alone", "lead,,", 3, Settled, ""},
		{"a lost follower degrades it", "lead,down,", 3, Degraded, ""},
		{"an election is no lost majority", ",,gone", 3, Leaderless, ""},
		{"a cluster that has not formed has no majority to lose", "outside,outside,down outside", 3, Leaderless, ""},
		{"one survivor is no majority", "behind,down,down", 3, NoMajority, ""},

		{"followers restart first", "old,old,lead old", 3, Changing, "w-1"},
		{"the leader restarts last", ",lead old,", 3, Changing, "w-1"},
		{"a deleted pod is awaited though the leader still counts it", "lead old,old,gone", 3, Changing, ""},
		{"a restarted pod must catch up", "lead old,old,behind", 3, Changing, ""},
		{"a restarted pod must be in the Service", "lead old,old,new", 3, Changing, ""},
		{"five restart one at a time too", "lead old,old,old,old,behind", 5, Changing, ""},
		{"a pod that lags goes before those that serve", "lead old,old lagging,old", 3, Changing, "w-1"},
		{"nothing restarts during an election", "old,old,old", 3, Leaderless, ""},
		{"nothing restarts while the operator cannot ask", "old mute,old mute,old mute", 3, Leaderless, ""},

		{"a bad spec stops at its first pod", "lead old,old,down", 3, Changing, ""},
		{"a bad spec spreads no further when the majority is lost too", "old behind,gone,down", 3, NoMajority, ""},
		{"a corrected spec replaces the pod that was broken", "lead,,old down", 3, Changing, "w-2"},
		{"a corrected spec replaces pods that run and never serve", "lead,,,old behind,old behind", 5, Changing, "w-3 w-4"},
		{"a corrected spec restores a lost majority", "behind,old down,old down", 3, NoMajority, "w-1 w-2"},
		{"a corrected spec mends a cluster that never started", "old down,old down,old down", 3, Leaderless, "w-0 w-1 w-2"},
		{"a corrected size mends a cluster that never formed", "outside,old outside,old outside,down outside,down outside", 3, Leaderless, "w-1"},
		{"a new peer secret restarts all together", "lead old rekeyed,old rekeyed,old rekeyed", 3, Changing, "w-0 w-1 w-2"},

		{"a single pod serves on until the new ones answer", "lead old,outside,down outside", 3, Changing, ""},
		{"a single pod restarts to found the cluster", "lead old,outside,outside", 3, Changing, "w-0"},
		{"three restart before the new two can join", "lead old,old,,outside,outside", 5, Changing, "w-1"},
		{"growth is not done before all have joined", "lead,,,,outside", 5, Degraded, ""},
		{"growth that never began is undone with no restart", "lead old,old down outside,old down outside", 1, Changing, "shrink"},

		{"only the pods that stay restart", "old lists5,old lists5,old lists5,old,lead old", 3, Changing, "w-2"},
		{"members are not stopped", "lead,,,old,old outside", 3, Changing, ""},
		{"surplus pods go once they are no members", "lead,,,old outside,old outside", 3, Changing, "shrink"},
		{"surplus pods stay while a member would add them", "lead,,old lists5,outside,outside", 3, Changing, "w-2"},
		{"five shed a member that is down for good", "lead old,old,old,old,down", 3, Changing, "w-2"},
		{"five wait if a restart would cost the majority", "lead old,old,old,down,down", 3, Changing, ""},
		{"three become one though a member is down", "old lists5,lead old,down", 1, Changing, "w-0"},
		{"a pod that has founded another cluster sheds nobody", "lead,old lead outside,old outside", 1, Changing, ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			step := Next(cluster(test.pods, test.wanted), test.wanted)
			action := strings.Join(step.Restart, " ")
			if step.Shrink {
				action += "shrink"
			}
			if step.State != test.state || action != test.action {
				t.Errorf("got state %d and %q (%s), want %d and %q", step.State, action, step.Message, test.state, test.action)
			}
		})
	}
}

func TestNoStepTakesAServingPodThatTheMajorityNeeds(t *testing.T) {
	states := []string{"", "old", "gone", "down", "old down", "behind", "old behind", "old lagging", "new"}
	var each func(text string, more int)
	each = func(text string, more int) {
		if more > 0 {
			for _, state := range states {
				each(text+","+state, more-1)
			}
		}
		size := strings.Count(text, ",") + 1
		for wanted := 3; size%2 == 1 && wanted <= size; wanted += 2 {
			pods := cluster(text, wanted)
			f, step := newFleet(pods, wanted), Next(pods, wanted)
			serving := where(pods, f.serves)
			left := where(serving, func(pod Pod) bool { return !slices.Contains(step.Restart, pod.Name) })
			if taken := len(serving) - len(left); taken > 1 || taken == 1 && 2*len(left) <= size || step.Shrink {
				t.Fatalf("%q, with %d wanted: %+v", text, wanted, step)
			}
		}
	}
	each("lead", 4)
	each("lead old", 4)
}
