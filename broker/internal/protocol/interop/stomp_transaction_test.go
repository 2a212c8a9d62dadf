package interop

import (
	"fmt"
	"strings"
	"testing"
)

func TestSTOMPTransactions(t *testing.T) {
	overEach(t, "stomp", func(_ *testing.T, n *node, listener string) {
		c := n.stomp(listener)
		c.fill("/queue/in", "1 2")
		c.do("SUBSCRIBE", "", "id:1", "destination:/queue/in", "ack:client-individual")
		for i, m := range c.receives("1 2") {
			name := fmt.Sprint("transaction:", i)
			c.do("BEGIN", "", name)
			c.send("SEND", "re:"+m.body, "destination:/queue/out", name, "receipt:sent")
			c.do("ACK", "", ack(m), name)
		}
		n.holds("out", "")
		c.do("ABORT", "", "transaction:0")
		c.send("COMMIT", "", "transaction:1", "receipt:committed")
		c.expect("RECEIPT", "receipt-id:sent")
		c.expect("RECEIPT", "receipt-id:committed")
		c.do("BEGIN", "", "transaction:open")
		c.send("SEND", "never", "destination:/queue/out", "transaction:open")
		c.do("DISCONNECT", "")
		n.holds("in", "1")
		n.holds("out", "re:2")
	})
}

func TestSTOMPATransactionWithAnErrorCommitsNothing(t *testing.T) {
	n := start(t)
	c := n.stomp("stomp")
	begin := func() {
		c.do("BEGIN", "", "transaction:t")
		c.send("SEND", "debit", "destination:/queue/q", "transaction:t")
	}
	begin()
	c.send("SEND", "credit", "destination:/queue/q", "transaction:t", "priority:high")
	c.expect("ERROR", "message:Invalid header")
	c.send("COMMIT", "", "transaction:t", "receipt:c")
	c.expect("ERROR", "message:Transaction aborted", "receipt-id:c")
	begin()
	c.send("SEND", "credit", "destination:/exchange/none/k", "transaction:t")
	c.send("COMMIT", "", "transaction:t", "receipt:c")
	c.fails("not_found", "receipt-id:c")
	n.holds("q", "")
}

func TestSTOMPLargeTransactionsAreRoutedEarlyAndCommitInOrder(t *testing.T) {
	n := start(t)
	c, padding := n.stomp("stomp"), "padding:"+strings.Repeat("x", 60_000)
	words := strings.Fields("a b c d e f g h i j k l")
	send := func(transaction, destination string) {
		c.do("BEGIN", "", transaction)
		for _, word := range words {
			c.send("SEND", word, destination, transaction, padding)
		}
	}
	send("transaction:kept", "destination:q")
	send("transaction:aborted", "destination:q")
	c.do("ABORT", "", "transaction:aborted")
	equal(t, "queued before the commit", n.list("/queues")[0]["messages"], any(0.0))
	c.do("COMMIT", "", "transaction:kept")
	n.holds("q", strings.Join(words, " "))

	send("transaction:misaddressed", "destination:/exchange/none")
	c.fails("not_found") // with no COMMIT
}

func TestSTOMPATransactionThatAcksForAnEndedSubscriptionCommitsNothing(t *testing.T) {
	for name, padding := range map[string]int{"small": 0, "already passed to the engine": 300 << 10} {
		t.Run(name, func(t *testing.T) {
			n := start(t)
			c := n.stomp("stomp")
			c.fill("in", "1")
			c.do("SUBSCRIBE", "", "id:1", "destination:in", "ack:client")
			request := c.receives("1")[0]
			c.do("BEGIN", "", "transaction:t")
			c.do("ACK", "", ack(request), "transaction:t")
			c.send("SEND", strings.Repeat("x", padding), "destination:out", "transaction:t")
			c.do("UNSUBSCRIBE", "", "id:1")
			c.send("COMMIT", "", "transaction:t", "receipt:c")
			c.expect("ERROR", "message:Transaction aborted", "receipt-id:c")
			c.expectNoMore()
			n.holds("in", "1")
			n.holds("out", "")
		})
	}
}
