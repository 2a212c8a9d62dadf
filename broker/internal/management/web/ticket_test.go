package web

import (
	"net/http"
	"testing"
	"time"
)

func redeemed(by tickets, ticket string, at time.Time) string {
	return by.redeem(&http.Request{Header: http.Header{"Authorization": {ticket}}}, at).Header.Get("Authorization")
}

func TestATicketHoldsOnlyAtItsBrokerAndUntilItExpires(t *testing.T) {
	const login = "Basic Z3Vlc3Q6Z3Vlc3Q="
	own, now := newTickets(), time.Now()
	ticket := own.issue(login, now)
	if got := redeemed(own, ticket, now.Add(ticketLife-time.Minute)); got != login {
		t.Errorf("a valid ticket gives %q", got)
	}
	if redeemed(own, ticket, now.Add(ticketLife+time.Minute)) == login {
		t.Error("an expired ticket holds")
	}
	if redeemed(newTickets(), ticket, now) == login {
		t.Error("another broker's ticket holds")
	}
}

func FuzzAForeignTicketIsLeftAsItIs(f *testing.F) {
	own := newTickets()
	for _, seed := range []string{"", "Ticket ", "Ticket AA", "Ticket !", newTickets().issue("Basic Og==", time.Now())} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, header string) {
		if got := redeemed(own, header, time.Now()); got != header {
			t.Errorf("%q became %q", header, got)
		}
	})
}
