package topology

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dlclark/regexp2"

	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// backtrackingLimit is how long a pattern in Perl's syntax may take over the names of one listing.
const backtrackingLimit = time.Second

// Reach is what one policy comes to.
type Reach struct {
	// Queues and Exchanges count those that it governs.
	Queues, Exchanges int64
	// PassedOver counts the queues that it matches, but whose type does not take one of its keys. It is nil if
	// the pattern cannot be read here, or is too slow.
	PassedOver *int64
	// Why names those types and keys. It is empty if no queue is passed over.
	Why string
}

// Census follows the Reach of a broker's policies from one listing to the next. It matches a name against a pattern
// only when one of the two is new. The zero value is empty, and it is safe for one writer and many readers.
type Census struct {
	// queues has the type of each queue in the last listing, and tallies has its policies. Only Update uses them.
	queues  map[queueName]string
	tallies map[brokerclient.Key]*tally

	mu      sync.Mutex // guards results
	results map[brokerclient.Key]result
}

type queueName struct{ vhost, name string }

type result struct {
	policy brokerclient.Policy
	reach  Reach
}

// Of gives a policy's reach, unless the last listing did not have the policy as it is now.
func (c *Census) Of(policy brokerclient.Policy) (Reach, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, listed := c.results[policy.Key()]
	return r.reach, listed && len(Compare(r.policy, policy)) == 0
}

// Update takes all that a broker has, and gives the policies for which Of has a new answer.
func (c *Census) Update(objects []brokerclient.Object) (changed []brokerclient.Key) {
	queues, tallies := map[queueName]string{}, map[brokerclient.Key]*tally{}
	governed := map[brokerclient.Kind]map[brokerclient.Key]int64{brokerclient.KindQueue: {}, brokerclient.KindExchange: {}}
	for _, object := range objects {
		switch o := object.(type) {
		case brokerclient.Queue:
			queues[queueName{o.Vhost, o.Name}] = o.Type
			governed[brokerclient.KindQueue][brokerclient.PolicyKey(o.Vhost, o.Policy)]++
			governed[brokerclient.KindQueue][brokerclient.OperatorPolicyKey(o.Vhost, o.OperatorPolicy)]++
		case brokerclient.Exchange:
			governed[brokerclient.KindExchange][brokerclient.PolicyKey(o.Vhost, o.Policy)]++
		case brokerclient.Policy:
			if tallies[o.Key()] = c.tallies[o.Key()]; tallies[o.Key()] == nil || len(Compare(tallies[o.Key()].policy, o)) > 0 {
				tallies[o.Key()] = newTally(o)
			}
		}
	}
	c.recount(queues, tallies)

	results := make(map[brokerclient.Key]result, len(tallies))
	for key, t := range tallies {
		reach := t.reach()
		reach.Queues, reach.Exchanges = governed[brokerclient.KindQueue][key], governed[brokerclient.KindExchange][key]
		if results[key] = (result{t.policy, reach}); t != c.tallies[key] || !reflect.DeepEqual(reach, c.results[key].reach) {
			changed = append(changed, key)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queues, c.tallies, c.results = queues, tallies, results
	return changed
}

// recount shows every queue to the new tallies, and to the others only the queues that have come or gone.
func (c *Census) recount(queues map[queueName]string, tallies map[brokerclient.Key]*tally) {
	fresh, kept := map[string][]*tally{}, map[string][]*tally{}
	for key, t := range tallies {
		switch t.spent = 0; {
		case len(t.obstacles) == 0:
		case t == c.tallies[key]:
			kept[key.Vhost] = append(kept[key.Vhost], t)
		default:
			fresh[key.Vhost] = append(fresh[key.Vhost], t)
		}
	}
	count := func(byVhost map[string][]*tally, queues, except map[queueName]string, step int64) {
		for key, queueType := range queues {
			if except[key] == queueType {
				continue
			}
			for _, t := range byVhost[key.vhost] {
				t.count(key.name, queueType, step)
			}
		}
	}
	count(fresh, queues, nil, 1)
	count(kept, queues, c.queues, 1)
	count(kept, c.queues, queues, -1)
}

// tally counts the queues that one policy passes over.
type tally struct {
	policy brokerclient.Policy
	// obstacles has, for each type that the policy is meant for but does not fit, the keys that are the cause.
	obstacles map[string][]string
	byType    map[string]int64
	// matches is nil once the count cannot be known. spent is the time that it has taken in this listing.
	matches func(name string) bool
	spent   time.Duration
}

func newTally(policy brokerclient.Policy) *tally {
	t := &tally{policy: policy, obstacles: map[string][]string{}, byType: map[string]int64{}}
	for _, queueType := range arguments.QueueTypes() {
		if keys := unfitKeys(policy, queueType); len(keys) > 0 {
			t.obstacles[queueType] = keys
		}
	}
	if linear, err := regexp.Compile(policy.Pattern); err == nil {
		t.matches = linear.MatchString
	} else if perl, err := regexp2.Compile(policy.Pattern, regexp2.None); err == nil {
		perl.MatchTimeout = backtrackingLimit
		t.matches = func(name string) bool {
			began := time.Now()
			matched, err := perl.MatchString(name)
			if t.spent += time.Since(began); err != nil || t.spent > backtrackingLimit {
				t.matches = nil
			}
			return matched
		}
	}
	return t
}

// unfitKeys gives the keys that keep a policy from queues of a type to which it would otherwise apply.
func unfitKeys(policy brokerclient.Policy, queueType string) (keys []string) {
	if !arguments.PolicyFitsQueue(policy.ApplyTo, nil, queueType) {
		return nil
	}
	retryType := arguments.PolicyKey(arguments.RetryType)
	for _, key := range slices.Sorted(maps.Keys(policy.Definition)) {
		alone := map[string]any{key: policy.Definition[key]}
		if retry := policy.Definition[retryType]; retry != nil && key == arguments.PolicyKey(arguments.DeliveryLimit) {
			alone[retryType] = retry // beside which a classic queue takes a delivery limit
		}
		if !arguments.PolicyFitsQueue(policy.ApplyTo, alone, queueType) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (t *tally) count(name, queueType string, step int64) {
	exempt := name == arguments.ParkedQueue && t.policy.Pattern != arguments.ParkedPattern
	if t.obstacles[queueType] != nil && !exempt && t.matches != nil && t.matches(name) {
		t.byType[queueType] += step
	}
}

func (t *tally) reach() Reach {
	if t.matches == nil && len(t.obstacles) > 0 {
		return Reach{}
	}
	var total int64
	var causes []string
	for _, queueType := range slices.Sorted(maps.Keys(t.byType)) {
		if n := t.byType[queueType]; n > 0 {
			total += n
			causes = append(causes, fmt.Sprintf("the %s queues that it matches, because they do not take %s", queueType, strings.Join(t.obstacles[queueType], " or ")))
		}
	}
	if total == 0 {
		return Reach{PassedOver: &total}
	}
	return Reach{PassedOver: &total, Why: "none of it applies to " + strings.Join(causes, ", or to ") + ": give each type its own policy, with applyTo"}
}
