package broker_test

import (
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

var deduplicating = amqp.Table{"x-deduplication-window": hour}

func byID(word string) amqp.Publishing {
	m := persistent(word)
	m.MessageId = word
	return m
}

func byHeader(word string) amqp.Publishing { return withHeader(word, "x-deduplication-header", word) }

// sendEach publishes a message for each word, and gives their outcomes.
func (a *app) sendEach(exchange, key, words string, message func(string) amqp.Publishing) string {
	a.t.Helper()
	var outcomes []string
	for word := range strings.FieldsSeq(words) {
		outcomes = append(outcomes, a.publish(exchange, key, message(word)))
	}
	return strings.Join(outcomes, " ")
}

func TestASecondCopyIsConfirmedAndNotQueuedEvenAfterTheFirstHasGone(t *testing.T) {
	eachQueueType(t, func(a *app, kind amqp.Table) {
		a.queue("q", kind, deduplicating)
		a.equal("outcomes", a.sendEach("", "q", "a b a", byID), "ack ack ack")
		a.send("q", "anonymous anonymous")
		a.drains("q", "a b anonymous anonymous")
		a.restart()
		a.sendEach("", "q", "b c", byID)
		a.sendEach("", "q", "c d", byHeader)
		tx := a.sibling().transactional()
		tx.sendEach("", "q", "e", byID)
		a.must(tx.TxRollback())
		tx.sendEach("", "q", "a e e", byID)
		a.must(tx.TxCommit())
		a.drains("q", "c d e")
	})
}

func TestAnIDIsForgottenWhenItsWindowEndsOrIsEditedAway(t *testing.T) {
	a := startApp(t)
	a.queue("q", deduplicating)
	sent := time.Now()
	a.sendEach("", "q", "a", byID)
	edit := func(arguments string) {
		a.broker.API().Do("PUT", brokertest.Path("warren", "queues", "/", "q", "arguments"), `{"arguments":`+arguments+`}`)
	}
	edit(`{"x-deduplication-window":"50"}`)
	testenv.Eventually(t, "it is taken again", func() bool { return a.sendEach("", "q", "a", byID) == "ack" && a.ready("q") == 2 })
	a.waited(sent, 50)
	edit(`{}`)
	a.sendEach("", "q", "b b", byID)
	a.drains("q", "a a b b")
}

func TestARefusedMessageAndAReplayedDeadLetterAreNoSecondCopies(t *testing.T) {
	a := startApp(t)
	a.mortalQueue("q", deduplicating, amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	a.equal("outcomes", a.sendEach("", "q", "a b a", byID), "ack nack ack")
	a.must(a.take("q").Reject(false))
	a.sync()
	a.broker.API().Do("POST", brokertest.Path("warren", "queues", "/", "dead", "move"), `{"to":{"origin":true}}`)
	a.drains("q", "a")
	a.sendEach("", "q", "b", byID)
	a.drains("q", "b")
}

func TestThePluginsQueueRemembersAHeaderWhileItsMessageIsThere(t *testing.T) {
	a := startApp(t)
	a.queue("q", amqp.Table{"x-message-deduplication": true}, retrying("all", 1))
	a.sendEach("", "q", "a b a", byHeader)
	a.sendEach("", "q", "id id", byID)
	a.restart()
	a.must(a.take("q").Nack(false, true))
	b := a.take("q")
	a.sendEach("", "q", "a b", byHeader)
	a.must(b.Ack(false))
	a.drains("q", "id id a*")
	a.sendEach("", "q", "b c", byHeader)
	later := byHeader("d")
	later.Headers["x-opt-delivery-delay"] = hour
	a.publish("", "q", later)
	a.sendEach("", "q", "c d", byHeader)
	unacknowledged := a.take("q")
	purged, err := a.QueuePurge("q", false)
	a.equal("purged", []any{purged, err, marked(unacknowledged)}, []any{2, nil, "b"})
	a.sendEach("", "q", "b c d", byHeader)
	a.drains("q", "c d")
}

func TestThePluginsExchangePassesEachHeaderOnceToWhatIsBehindIt(t *testing.T) {
	a := startApp(t)
	a.refused(a.sibling().ExchangeDeclare("once", "x-message-deduplication", true, false, false, false, nil), amqp.PreconditionFailed, "x-cache-size")
	a.exchange("once", "x-message-deduplication", amqp.Table{"x-cache-size": "3", "x-cache-persistence": "disk"})
	a.exchange("front", "fanout", nil)
	a.must(a.ExchangeBind("once", "", "front", false, nil))
	a.boundQueue("behind", "once", "any key", nil)
	a.boundQueue("beside", "front", "", nil)
	a.equal("outcomes", a.sendEach("once", "", "a b a", byHeader), "ack ack ack")
	a.restart()
	a.sendEach("front", "", "b c", byHeader)
	tx := a.sibling().transactional()
	tx.sendEach("once", "", "d d", byHeader)
	a.must(tx.TxCommit())
	a.sendEach("once", "", "d b a", byHeader) // only the last three are remembered
	a.drains("behind", "a b c d a")
	a.drains("beside", "b c")

	brief := byHeader("brief")
	brief.Headers["x-cache-ttl"] = 1
	testenv.Eventually(t, "its own time to live is over", func() bool { return a.publish("once", "", brief) == "ack" && a.ready("behind") == 2 })
}

func TestTwoCopiesInOneTransactionPassAnInnerExchangeOnce(t *testing.T) {
	a := startApp(t)
	a.exchange("once", "x-message-deduplication", amqp.Table{"x-cache-size": 10})
	a.must(a.ExchangeBind("once", "", "amq.fanout", false, nil))
	a.boundQueue("behind", "once", "", nil)
	a.boundQueue("beside", "amq.fanout", "", nil)
	tx := a.sibling().transactional()
	tx.sendEach("amq.fanout", "", "a a b", byHeader)
	a.must(tx.TxCommit())
	a.drains("behind", "a b")
	a.drains("beside", "a a b")
}
