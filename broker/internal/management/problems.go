package management

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/shovel"
	"github.com/warrenmq/warren/internal/arguments"
)

// longHold is how long a message may stay unacknowledged before that counts as a problem.
const longHold = 5 * time.Minute

// problem is something that is unwell now.
type problem struct {
	// Critical says that messages cannot flow, or are less safe than they should be.
	Critical bool `json:"critical"`
	// Kind is broker, node, vhost, queue, exchange or shovel.
	Kind  string `json:"kind"`
	Vhost string `json:"vhost,omitempty"`
	Name  string `json:"name,omitempty"`
	Text  string `json:"text"`
}

// listProblems gives those of the broker, and of the vhost in the path or else all that the user may see. The critical come first.
func (r *request) listProblems() (any, error) {
	own := r.Engine.VhostsOf(r.identity)
	timedOut := r.timedOutConsumers()
	found, err := collectFromVhosts(r, func(vhost string) ([]problem, error) {
		_, permitted := slices.BinarySearch(own, vhost)
		return r.problemsIn(vhost, timedOut[vhost], permitted || r.user.HasTag(adminTags...))
	})
	shovels, _ := r.shovelViews() // it fails only as the above does
	for _, s := range shovels {
		if s.State == shovel.Terminated {
			found = append(found, problem{true, "shovel", s.Vhost, s.Name, "it does not run: " + s.Reason})
		} else if s.Flow == "blocked" {
			found = append(found, problem{false, "shovel", s.Vhost, s.Name, "its destination takes no messages"})
		}
	}
	found = append(r.brokerProblems(), found...)
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(found, func(a, b problem) int { return rank[a.Critical] - rank[b.Critical] })
	return orEmpty(found), err
}

func (r *request) brokerProblems() (found []problem) {
	if alarm := r.Engine.Alarm(); alarm != nil {
		found = append(found, problem{true, "broker", "", "", "publishers are blocked: " + alarm.Cause()})
	}
	if r.Engine.AtConnectionLimit() {
		found = append(found, problem{true, "broker", "", "", "new clients are refused: the connection limit is reached (--max-connections)"})
	}
	if expiry := r.Node.CertificateExpiry(); !expiry.IsZero() && time.Now().After(expiry) {
		found = append(found, problem{true, "broker", "", "", "its TLS certificate has expired"})
	}
	if n := r.Engine.DamagedFiles(); n > 0 {
		found = append(found, problem{true, "broker", "", "", "its data folder has " + counted(int64(n), "file") + " that it set aside as damaged"})
	}
	cluster := r.Node.Cluster()
	if cluster.Problem != "" {
		found = append(found, problem{true, "broker", "", "", cluster.Problem})
	}
	for _, m := range cluster.Members {
		if !m.Reachable {
			found = append(found, problem{true, "node", "", m.Name, "it does not answer"})
		} else if !m.Ready {
			found = append(found, problem{false, "node", "", m.Name, "it is catching up"})
		}
	}
	return found
}

// problemsIn names queues and exchanges only with mayList.
func (r *request) problemsIn(vhost string, timedOut []problem, mayList bool) (found []problem, err error) {
	state, err := r.Engine.Vhost(vhost)
	if err != nil {
		return nil, err
	}
	if alarm := state.Alarm; alarm != nil && alarm.Vhost != "" {
		found = append(found, problem{true, "vhost", vhost, "", "publishers are blocked: " + alarm.Cause()})
	}
	if state.Parked > 0 {
		found = append(found, problem{false, toQueue, vhost, arguments.ParkedQueue, counted(state.Parked, "message") + " parked in place of being dropped"})
	}
	named, err := r.objectProblems(vhost)
	if named = append(timedOut, named...); mayList || len(named) == 0 {
		return append(found, named...), err
	}
	text := "its queues and exchanges have " + counted(int64(len(named)), "problem") + ", which a user with permissions in it can list"
	return append(found, problem{false, "vhost", vhost, "", text}), err
}

// timedOutConsumers gives them by vhost.
func (r *request) timedOutConsumers() map[string][]problem {
	found := map[string][]problem{}
	for _, c := range r.Engine.Consumers(func(o engine.ClientInfo) bool { return r.pathMatches("vhost", o.Vhost) }) {
		if c.TimedOut {
			found[c.Vhost] = append(found[c.Vhost], problem{false, toQueue, c.Vhost, c.Queue, fmt.Sprintf("the consumer '%s' at %s has timed out", c.Tag, c.Peer.Remote)})
		}
	}
	return found
}

// objectProblems gives those of a vhost's queues and exchanges.
func (r *request) objectProblems(vhost string) (found []problem, err error) {
	holders, holdersErr := r.Engine.Holders(vhost, "")
	for i := 0; i < len(holders) && holders[i].HeldFor >= longHold.Milliseconds(); i++ {
		found = append(found, problem{false, toQueue, vhost, holders[i].Queue, describeHold(&holders[i])})
	}
	queues, queuesErr := r.Engine.Queues(vhost)
	for i := range queues {
		for _, text := range queueProblems(&queues[i]) {
			found = append(found, problem{false, toQueue, vhost, queues[i].Name, text})
		}
	}
	exchanges, err := r.Engine.Exchanges(vhost)
	for i := range exchanges {
		if x := &exchanges[i]; x.Unroutable > 0 {
			text := fmt.Sprintf("%s reached no queue in the last %d minutes", counted(x.Unroutable, "message"), engine.UnroutableMinutes)
			found = append(found, problem{false, toExchange, vhost, x.Name, text})
		}
	}
	return found, cmp.Or(holdersErr, queuesErr, err)
}

func describeHold(h *engine.Holder) string {
	who := "a channel that used basic.get"
	if h.Tag != "" {
		who = "the consumer '" + h.Tag + "'"
	}
	return fmt.Sprintf("%s at %s holds %s, the oldest for %d minutes", who, h.Peer.Remote, counted(h.Messages, "message"), h.HeldFor/time.Minute.Milliseconds())
}

func queueProblems(q *engine.QueueState) (texts []string) {
	if q.LacksDeadLetterExchange {
		texts = append(texts, "its dead-letter exchange '"+*q.Settings.DeadLetterExchange+"' does not exist")
	}
	if q.Stream != nil {
		for _, c := range q.Stream.Consumers {
			if c.Running == 0 && c.Lag > 0 {
				texts = append(texts, fmt.Sprintf("its consumer '%s' is stopped, and %s behind", c.Name, counted(int64(c.Lag), "message")))
			}
		}
		return texts
	}
	// In a retry queue, messages are meant to wait until they expire.
	waitsToExpire := q.Settings.MessageTTL != arguments.Unset && q.Settings.DeadLetterExchange != nil
	if q.Ready > 0 && q.Consumers == 0 && q.Name != arguments.ParkedQueue && !waitsToExpire {
		texts = append(texts, counted(q.Ready, "message")+" ready, and no consumer")
	}
	if isFull(q) {
		texts = append(texts, "it is full, with "+counted(q.Waiting(), "message"))
	}
	return texts
}

// isFull reports whether one more message, of the mean size of those that wait, would be over a limit.
func isFull(q *engine.QueueState) bool {
	over := func(amount, limit int64) bool { return limit != arguments.Unset && amount > limit }
	messages, bytes := q.Waiting(), q.WaitingBytes()
	return messages > 0 && (over(messages+1, q.Settings.MaxLength) || over(bytes+bytes/messages, q.Settings.MaxLengthBytes))
}

func counted(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
