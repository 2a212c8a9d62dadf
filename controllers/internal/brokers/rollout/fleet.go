package rollout

import (
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/brokerclient"
)

// Pod is what is known of one ordinal of a StatefulSet.
type Pod struct {
	Name string
	// Stale says that it exists, is not being deleted, and was made from an older template.
	Stale bool
	// OldSecret says that it was started with another peer secret or before a recovery, so that no newer pod works with it.
	OldSecret bool
	// Running and Ready are the kubelet's view. Ready outlasts an election.
	Running, Ready bool
	// Report is its own view. Without one, Silence says why.
	Report  *brokerclient.Cluster
	Problem string
}

func (p Pod) leads() bool { return p.Report != nil && p.Report.Leader == p.Name }

// trouble says why the pod does not serve clients.
func (p Pod) trouble() string {
	switch {
	case p.Report == nil:
		return p.Name + ": " + p.Problem
	case p.Report.Problem != "":
		return p.Name + ": " + p.Report.Problem
	default:
		return p.Name + ": it is not ready yet"
	}
}

// fleet is a Broker's pods by ordinal, of which the first are to stay.
type fleet struct {
	all, staying []Pod
	// leader is the report of the pod that leads, or nil.
	leader *brokerclient.Cluster
}

func newFleet(pods []Pod, wanted int) fleet {
	f := fleet{all: pods, staying: pods[:min(wanted, len(pods))]}
	for _, pod := range where(pods, Pod.leads) {
		if f.leader == nil || pod.Report.Term > f.leader.Term {
			f.leader = pod.Report
		}
	}
	return f
}

func (f fleet) stays(pod Pod) bool { return slices.Contains(names(f.staying), pod.Name) }

// membership is the leader's word on a pod, and is empty if there is no leader or the pod is no member.
func (f fleet) membership(pod Pod) brokerclient.Member {
	if f.leader != nil {
		for _, member := range f.leader.Members {
			if member.Name == pod.Name {
				return member
			}
		}
	}
	return brokerclient.Member{}
}

func (f fleet) isMember(pod Pod) bool { return f.membership(pod).Name != "" }

// serves takes the word of the kubelet, the pod and the leader together, since each of them lags.
func (f fleet) serves(pod Pod) bool {
	return pod.Ready && pod.Report != nil && pod.Report.Problem == "" && f.membership(pod).Ready
}

// idle gives those of the pods that do not serve.
func (f fleet) idle(pods []Pod) []Pod {
	return where(pods, func(pod Pod) bool { return !f.serves(pod) })
}

// hasMajorityWithout reports whether the other pods that serve are a majority of the voters.
func (f fleet) hasMajorityWithout(absent Pod) bool {
	serving := where(f.all, func(pod Pod) bool { return pod.Name != absent.Name && f.serves(pod) })
	return f.leader != nil && 2*len(serving) > len(where(f.leader.Members, brokerclient.Member.Votes))
}

// hasWantedMembers reports whether the pods that stay are the only members, and none of them would add another.
func (f fleet) hasWantedMembers() bool {
	return len(f.idle(f.staying)) == 0 && len(f.leader.Members) == len(f.staying) &&
		!slices.ContainsFunc(f.staying, func(pod Pod) bool { return !slices.Equal(pod.Report.Peers, names(f.staying)) })
}

func where[T any](all []T, holds func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(one T) bool { return !holds(one) })
}

func names(pods []Pod) (all []string) {
	for _, pod := range pods {
		all = append(all, pod.Name)
	}
	return all
}

func troubles(pods []Pod) string {
	var all []string
	for _, pod := range pods {
		all = append(all, pod.trouble())
	}
	return strings.Join(all, "; ")
}
