package topology

import (
	"fmt"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// Action is what has to be done to a broker for it to have an object as wanted.
type Action int

const (
	// Keep says that the broker has it already.
	Keep Action = iota
	// Create says that it is missing.
	Create
	// Update says that it differs only in what can change in place.
	Update
	// Mismatch says that it would have to be deleted and made again, which could lose messages and is never done.
	Mismatch
)

// Decision is an Action, and what has led to it.
type Decision struct {
	Action Action
	// Differences are those between an object that exists and the one that is wanted.
	Differences Differences
	// Reason says, for people, why there is something to do.
	Reason string
}

// Decide compares what a broker has, which may be nil, with what is wanted. The operator and warren dev both go by it.
func Decide(found, wanted brokerclient.Object, broker brokerclient.Info) Decision {
	if found == nil {
		return Decision{Action: Create, Reason: "it is missing"}
	}
	differences := Compare(found, wanted)
	if len(differences) == 0 {
		return Decision{Action: Keep}
	}
	if immutable := differences.immutable(broker); len(immutable) > 0 {
		return Decision{Mismatch, differences, fmt.Sprintf("%s is left untouched, because %s and %s cannot change that in place: restore the spec, or move to another name",
			wanted.Key(), immutable, broker.Product)}
	}
	return Decision{Update, differences, differences.String()}
}

// Retains reports whether deleting a resource leaves its object on the broker.
func Retains(resource v1beta1.Resource) bool {
	r, hasPolicy := resource.(interface{ GetDeletionPolicy() v1beta1.DeletionPolicy })
	return hasPolicy && r.GetDeletionPolicy() == v1beta1.DeletionPolicyRetain
}
