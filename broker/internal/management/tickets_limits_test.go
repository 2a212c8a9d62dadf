package management

import (
	"testing"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
)

func TestTicketsExpireAndOneUserCrowdsOutOnlyItsOwn(t *testing.T) {
	var all tickets
	now := time.Now()
	holds := func(ticket string, at time.Time) bool {
		_, holds := all.find(ticket, at)
		return holds
	}
	others, oldest := all.issue("bob", engine.SavedLogin{}, now), all.issue("ann", engine.SavedLogin{}, now)
	for range ticketsPerUser {
		if !holds(oldest, now) {
			t.Fatal("a ticket ended below the limit")
		}
		all.issue("ann", engine.SavedLogin{}, now)
	}
	if holds(oldest, now) || !holds(others, now.Add(ticketLife-time.Minute)) {
		t.Error("past the limit, a user's oldest ticket must end, and no other user's")
	}
	later := now.Add(ticketLife + time.Minute)
	if holds(others, later) {
		t.Error("an expired ticket holds")
	}
	if all.issue("eve", engine.SavedLogin{}, later); len(all.issued) != 1 || len(all.byUser) != 1 {
		t.Errorf("%d tickets of %d users are kept, want the one that holds", len(all.issued), len(all.byUser))
	}
}
