// Package recovery decides how a Broker that has lost its majority goes on, and says what that may cost. It does no
// I/O and remembers nothing, so a command that is run again takes up where the last one stopped.
//
// It only chooses. The brokers see to it that the old cluster and the new never both serve, and that a survivor does not
// go ahead of a replica that turns out to hold more.
package recovery

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// The states of a log.
const (
	stateMember   = "member"
	stateSingle   = "single"
	stateDamaged  = "damaged"
	stateEmpty    = "empty"
	stateStarting = ""
)

// Replica is one of a Broker's pods.
type Replica struct {
	Name string
	// Report is its own view. Without one, Silence says why.
	Report  *brokerclient.Cluster
	Silence string
}

func (r Replica) log() brokerclient.Log {
	if r.Report == nil || r.Report.Log == nil {
		return brokerclient.Log{}
	}
	return *r.Report.Log
}

func (r Replica) isSound() bool { return r.log().State == stateMember || r.log().State == stateSingle }

// holdsMore is the rule by which a survivor refuses to go ahead.
func (r Replica) holdsMore(than Replica) bool {
	a, b := r.log(), than.log()
	return a.State == stateMember &&
		(a.Recovery > b.Recovery || a.Cluster == b.Cluster && (a.Term > b.Term || a.Term == b.Term && a.Index > b.Index))
}

// State is all that is known of a Broker at one moment.
type State struct {
	Replicas []Replica
	// Ordered is the last recovery, if there was one.
	Ordered v1beta1.Recovery
	// Ready and Message are from the Broker's condition.
	Ready   bool
	Message string
}

func (s State) where(holds func(Replica) bool) []Replica {
	return slices.DeleteFunc(slices.Clone(s.Replicas), func(r Replica) bool { return !holds(r) })
}

func (s State) named(name string) Replica {
	return first(s.where(func(r Replica) bool { return r.Name == name }))
}

func (s State) leader() Replica {
	return first(s.where(func(r Replica) bool { return r.Report != nil && r.Report.Leader == r.Name }))
}

// best gives the sound replicas that no other goes beyond.
func (s State) best() []Replica {
	return s.where(func(r Replica) bool { return r.isSound() && len(s.beyond(r)) == 0 })
}

func (s State) beyond(r Replica) []Replica {
	return s.where(func(other Replica) bool { return other.holdsMore(r) })
}

// majorityWith gives the voters of a replica's cluster that answer with their data, if they are a majority.
func (s State) majorityWith(r Replica) []Replica {
	voters := r.log().Voters
	present := s.where(func(v Replica) bool { return v.log().State == stateMember && slices.Contains(voters, v.log().Member) })
	if 2*len(present) <= len(voters) {
		return nil
	}
	return present
}

// isPending reports whether a recovery is ordered, and no replica is seen to come from it yet.
func (s State) isPending() bool {
	return s.Ordered.Number > 0 && len(s.where(func(r Replica) bool { return r.log().Recovery >= s.Ordered.Number })) == 0
}

// IsStuck reports whether the ordered survivor has turned out to be the wrong one.
func (s State) IsStuck() bool {
	survivor := s.named(s.Ordered.Survivor)
	return s.isPending() && survivor.log().State != stateStarting && (!survivor.isSound() || len(s.beyond(survivor)) > 0)
}

// IsUnderWay reports whether a recovery is ordered that goes on by itself, and has not reached the full size.
func (s State) IsUnderWay() bool {
	if s.isPending() {
		return !s.IsStuck()
	}
	best := first(s.best())
	return s.Ordered.Number > 0 && s.majorityWith(best) != nil && len(best.log().Voters) < len(s.Replicas)
}

// IsDone reports whether every replica serves in the recovered cluster, and the Broker says so.
func (s State) IsDone() bool {
	return s.Ready && len(s.where(func(r Replica) bool {
		return r.log().Recovery < s.Ordered.Number || r.Report == nil || r.Report.Problem != ""
	})) == 0
}

// NextNumber is above that of every earlier recovery. The time covers those that no one who answers remembers.
func (s State) NextNumber(unixTime int64) uint64 {
	number := max(uint64(max(unixTime, 0)), s.Ordered.Number+1)
	for _, r := range s.Replicas {
		number = max(number, r.log().Recovery+1)
	}
	return number
}

// Choose gives the replica to go on from, or why there is to be no recovery. wanted is the user's choice, if any.
func (s State) Choose(wanted string) (Replica, error) {
	best := s.best()
	if err := s.checkNeed(best); err != nil {
		return Replica{}, err
	}
	otherHistory := func(r Replica) bool { return r.log().Cluster != best[0].log().Cluster }
	switch chosen := s.named(wanted); {
	case len(best) == 0:
		return Replica{}, errors.New("no replica that answers has sound data: bring one back, repair one, or restore a backup")
	case wanted == "" && slices.ContainsFunc(best, otherHistory):
		return Replica{}, fmt.Errorf("%s hold the data of different clusters: choose one with --from", names(best))
	case wanted == "":
		return best[0], nil
	case !chosen.isSound():
		return Replica{}, fmt.Errorf("--from %s is no replica that answers with sound data; choose from %s", wanted, names(best))
	case len(s.beyond(chosen)) > 0:
		return Replica{}, fmt.Errorf("--from %s lacks what %s has; choose from %s", wanted, s.beyond(chosen)[0].Name, names(best))
	default:
		return chosen, nil
	}
}

func (s State) checkNeed(best []Replica) error {
	old := s.where(func(r Replica) bool { return r.Report != nil && r.Report.Log == nil })
	starting := s.where(func(r Replica) bool { return r.Report != nil && r.log().State == stateStarting })
	// Once a recovery is ordered the old cluster is at its end, whatever is left of it.
	switch leader, majority := s.leader(), s.majorityWith(first(best)); {
	case leader.Name != "" && !s.isPending():
		return fmt.Errorf("%s leads, so there is nothing to recover; a replica that has lost its data gets a copy by itself", leader.Name)
	case len(old) > 0:
		return fmt.Errorf("%s runs a release that cannot be recovered this way, or runs alone: upgrade the Broker's image first", old[0].Name)
	case len(starting) > 0:
		return fmt.Errorf("%s is still reading its data folder: try again when it has finished", starting[0].Name)
	case majority != nil && !s.isPending():
		return fmt.Errorf("a majority has its data (%s), so there is nothing to recover; %s says: %s", names(majority), majority[0].Name, majority[0].Report.Problem)
	}
	return nil
}

func first(replicas []Replica) Replica {
	if len(replicas) == 0 {
		return Replica{}
	}
	return replicas[0]
}

func names(replicas []Replica) string {
	var all []string
	for _, r := range replicas {
		all = append(all, r.Name)
	}
	return strings.Join(all, ", ")
}
