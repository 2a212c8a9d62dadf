// Package rollout decides the next step in changing a replicated Broker's pods. It does no I/O and
// remembers nothing, so an operator that restarts takes the step that the last one would have taken.
//
// The brokers change their membership themselves, to follow the --peers in the pod template. What is
// left to decide is which pod may restart with that template, and when surplus pods may go.
package rollout

import (
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/brokerclient"
)

// State sums up a cluster.
type State int

const (
	// Settled says that the wanted pods are the members, run the present template and serve.
	Settled State = iota
	// Changing says that there is a leader, and pods are to restart, join or leave.
	Changing
	// Degraded says that there is a leader and nothing to change, but some pod does not serve.
	Degraded
	// Leaderless says that the cluster is forming or electing, or that no pod answers.
	Leaderless
	// NoMajority says that a cluster has formed, and has been without a leader for longer than an election takes.
	NoMajority
)

// Step is what to do now, and what to tell the user.
type Step struct {
	// Restart names the pods to delete.
	Restart []string
	// Shrink says that the pods past the wanted number are no members, and may go.
	Shrink bool

	State   State
	Message string
	// Cluster is the leader's report or, with no leader, that of some member. It may be nil.
	Cluster *brokerclient.Cluster
}

// Next plans for a StatefulSet whose template lists the first wanted pods as peers.
func Next(pods []Pod, wanted int) Step {
	f := newFleet(pods, wanted)
	if f.leader == nil {
		return f.withoutLeader()
	}
	step := f.withLeader()
	step.Cluster = f.leader
	return step
}

func (f fleet) withLeader() Step {
	stale, surplus := where(f.staying, isStale), f.all[len(f.staying):]
	switch leaders, useless := where(f.all, Pod.leads), f.useless(); {
	case len(leaders) > 1:
		return changing("%s each claim to lead; if that lasts, they hold the data of different clusters", strings.Join(names(leaders), " and "))
	case len(surplus) > 0 && f.hasWantedMembers():
		return Step{Shrink: true, State: Changing, Message: "stopping the pods that are no longer members"}
	case len(useless) > 0:
		return restart(useless...)
	case len(stale) > 0:
		return f.roll(stale)
	}
	switch idle := f.idle(f.staying); {
	case len(idle) > 0:
		return Step{State: Degraded, Message: fmt.Sprintf("%d of %d pods serve; %s", len(f.staying)-len(idle), len(f.staying), troubles(idle))}
	case !f.hasWantedMembers():
		return changing("waiting for the surplus members to leave the cluster")
	}
	return Step{State: Settled, Message: fmt.Sprintf("all %d members are ready", len(f.staying))}
}

// useless gives the stale pods that need not wait their turn, since the cluster has nothing of them.
// This is what replaces a pod that a bad spec has broken, once the spec is corrected.
func (f fleet) useless() []Pod {
	return where(f.all, func(pod Pod) bool {
		unready := f.stays(pod) && !pod.Ready && !f.membership(pod).Ready && f.hasMajorityWithout(pod)
		return pod.Stale && (pod.OldSecret || !pod.Running || unready)
	})
}

// roll restarts the followers first, so that leadership changes hands once.
func (f fleet) roll(stale []Pod) Step {
	slices.Reverse(stale)
	next := slices.Concat(f.idle(stale), where(stale, func(pod Pod) bool { return !pod.leads() }), stale)[0]
	// A member on its way out may be down for good. A cluster of one has no majority to keep through a restart.
	canSpareLeavers := f.hasMajorityWithout(next) || len(f.staying) == 1
	awaited := where(f.all, func(pod Pod) bool {
		switch {
		case pod.Name == next.Name:
			return false
		case f.isMember(pod):
			return !f.serves(pod) && (f.stays(pod) || !canSpareLeavers)
		default:
			return f.stays(pod) && pod.Report == nil // it can join only after the restarts, but must be there for that
		}
	})
	if len(awaited) > 0 {
		return changing("%s restarts once the other pods are ready; %s", next.Name, troubles(awaited))
	}
	return restart(next)
}

func (f fleet) withoutLeader() Step {
	step := Step{State: Leaderless, Restart: names(f.useless()), Message: troubles(f.all)}
	for _, pod := range f.all {
		if step.Cluster == nil && pod.Report != nil && len(pod.Report.Members) > 1 {
			step.Cluster = pod.Report
		}
	}
	if slices.ContainsFunc(f.all, func(pod Pod) bool { return pod.Ready }) {
		return step
	}
	if step.Cluster != nil {
		step.State = NoMajority
	}
	// Nothing is served, and the new template may be the cure. It spreads only while the pods that have it answer.
	stale := where(f.all, isStale)
	silent := where(f.staying, func(pod Pod) bool { return !pod.Stale && pod.Report == nil })
	if len(step.Restart) == 0 && len(stale) > 0 && len(silent) == 0 {
		step.Restart = names(stale[:1])
	}
	return step
}

func isStale(pod Pod) bool { return pod.Stale }

func changing(format string, args ...any) Step {
	return Step{State: Changing, Message: fmt.Sprintf(format, args...)}
}

func restart(pods ...Pod) Step {
	return Step{Restart: names(pods), State: Changing, Message: "restarting " + strings.Join(names(pods), ", ")}
}
