package management

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
)

// maxRefusedCopies is how many refused messages a copy with an id remembers, to try them again. It then stops.
const maxRefusedCopies = 1000

// transferBody is what a move, a copy and a release have in common.
type transferBody struct {
	selectionBody
	// ID, if set, is from beginTransfer.
	ID    string `json:"transfer"`
	Limit int64  `json:"limit"`
}

// transferStep takes one step, and sends at most so many messages.
type transferStep func(selection engine.Selection, limit int64) (engine.Transferred, error)

// transfer is a move, a copy or a release, and how far it has come.
type transfer struct {
	selection engine.Selection
	limit     int64
	// retries says that messages which were refused are remembered. Only a copy needs that: a new move finds them by itself.
	retries bool

	sum    engine.Transferred
	atEnd  bool
	failed error
	// retrying picks the messages that were refused in the round before. A round ends with a reply that has no next.
	retrying engine.Selection
}

func (r *request) moveMessages() (any, error) { return r.sendMessages(false) }

func (r *request) copyMessages() (any, error) { return r.sendMessages(true) }

func (r *request) sendMessages(keep bool) (any, error) {
	body := struct {
		transferBody
		To engine.Destination `json:"to"`
	}{transferBody: transferBody{Limit: math.MaxInt64}}
	if err := r.decodeExactly(&body); err != nil {
		return nil, err
	}
	if name := body.To.Exchange; name != nil && *name == "amq.default" {
		*name = ""
	}
	t := &transfer{selection: body.selection(), limit: body.Limit, retries: keep && body.ID != ""}
	return r.goOn(t, body.ID, body.To, func(selection engine.Selection, limit int64) (engine.Transferred, error) {
		return r.connection.Transfer(r.name(), engine.Transfer{Selection: selection, To: body.To, Copy: keep, Limit: limit})
	})
}

func (r *request) releaseDelayed() (any, error) {
	body := transferBody{selectionBody: selectionBody{Delayed: true}, Limit: math.MaxInt64}
	if err := r.decodeExactly(&body); err != nil {
		return nil, err
	}
	if !body.Delayed {
		return nil, badRequest("delayed is false, and only delayed messages can be released; leave it out")
	}
	t := &transfer{selection: body.selection(), limit: body.Limit}
	return r.goOn(t, body.ID, engine.Destination{}, func(selection engine.Selection, limit int64) (engine.Transferred, error) {
		return r.connection.ReleaseDelayed(r.name(), selection, limit)
	})
}

func (r *request) beginTransfer() (any, error) {
	return response{http.StatusCreated, object{"transfer": r.transfers.begin(r.user.Name)}}, nil
}

type transferredView struct {
	engine.Transferred
	delayedCount
	// Paused says that a copy has not looked at the rest, since it remembers no more refusals.
	Paused bool `json:"paused,omitempty"`
}

// goOn does as much of a transfer as one request may. With an id, it goes on where the last request with that id ended.
func (r *request) goOn(t *transfer, id string, to engine.Destination, take transferStep) (any, error) {
	if t.limit < 1 {
		return nil, badRequest("limit must be at least 1; leave it out to send all")
	}
	if id != "" {
		if t.selection.Cursor != "" {
			return nil, badRequest("the broker keeps the place of a transfer with an id; leave the cursor out")
		}
		kept := r.transfers.find(r.user.Name, id)
		if kept == nil {
			return nil, refuse(http.StatusGone, "unknown_transfer",
				"the broker does not know this transfer, as after a restart or a failover, so it cannot say what was done; look at the queues before you begin another")
		}
		kept.mu.Lock()
		defer kept.mu.Unlock()
		described, _ := json.Marshal([]any{r.http.URL.EscapedPath(), t.selection, t.limit, to}) // it has only text and numbers
		if digest := sha256.Sum256(described); kept.transfer == nil || kept.isUntouched() {
			kept.transfer, kept.digest = t, digest
		} else if digest != kept.digest {
			return nil, badRequest("this transfer was begun with another queue, selection or destination")
		}
		// Each request brings the selection, which can be large, so only the cursor is kept.
		t.selection.Cursor = kept.selection.Cursor
		kept.selection, t = t.selection, kept.transfer
		defer func() { t.selection = engine.Selection{Cursor: t.selection.Cursor} }()
	}
	more, err := t.takeSteps(take)
	if err != nil && engine.KindOf(err) == engine.Unavailable && t.failed == nil && r.connection.Alarm() != nil {
		return nil, refuse(http.StatusServiceUnavailable, "blocked", "%v", err) // so that the client knows that nothing was done
	}
	view := transferredView{t.sum, r.countDelayed(), t.sum.Sent < t.limit && !t.atEnd && !more}
	if view.Next = ""; more {
		view.Next = cmp.Or(id, t.selection.Cursor)
	}
	return view, err
}

func (t *transfer) isUntouched() bool { return t.sum.Scanned == 0 && !t.atEnd && t.failed == nil }

// takeSteps reports whether the round has more to do.
func (t *transfer) takeSteps(take transferStep) (more bool, err error) {
	if t.failed != nil {
		return false, t.failed
	}
	if !t.hasMore() && len(t.sum.RefusedIDs) > 0 {
		t.retrying = engine.Selection{Delayed: t.selection.Delayed, IDs: t.sum.RefusedIDs}
		if t.sum.Refused, t.sum.RefusedIDs = 0, nil; t.sum.Unroutable == 0 {
			t.sum.Reason = ""
		}
	}
	for started, steps := time.Now(), 0; t.hasMore() && time.Since(started) < stepsTime; steps++ {
		if err := t.takeStep(take); err != nil && (steps == 0 || t.failed != nil) {
			return false, err
		} else if err != nil {
			break // what was done is reported, and the next request meets the error
		}
	}
	return t.hasMore(), nil
}

func (t *transfer) hasMore() bool {
	return t.sum.Sent < t.limit && (t.retrying.IDs != nil || !t.atEnd && len(t.sum.RefusedIDs) < maxRefusedCopies)
}

func (t *transfer) takeStep(take transferStep) error {
	selection, limit := &t.selection, t.limit-t.sum.Sent
	if t.retrying.IDs != nil {
		selection = &t.retrying
	} else if t.retries {
		limit = min(limit, int64(maxRefusedCopies-len(t.sum.RefusedIDs)))
	}
	step, err := take(*selection, limit)
	if err != nil {
		if step.Sent > 0 {
			t.failed = fmt.Errorf("it is not known whether the last %d messages were sent: %w", step.Sent, err)
		}
		return cmp.Or(t.failed, err)
	}
	sum := &t.sum
	sum.Sent, sum.Unroutable, sum.Refused = sum.Sent+step.Sent, sum.Unroutable+step.Unroutable, sum.Refused+step.Refused
	if sum.Ready, sum.Reason = step.Ready, cmp.Or(sum.Reason, step.Reason); t.retries {
		sum.RefusedIDs = append(sum.RefusedIDs, step.RefusedIDs...)
	}
	if selection.Cursor = step.Next; selection == &t.selection {
		sum.Scanned, t.atEnd = sum.Scanned+step.Scanned, step.Next == ""
	} else if step.Next == "" {
		t.retrying = engine.Selection{}
	}
	return nil
}
