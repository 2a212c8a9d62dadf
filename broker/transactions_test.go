package broker_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestATransactionTakesEffectOnlyAtItsCommit(t *testing.T) {
	eachQueueType(t, func(a *app, kind amqp.Table) {
		a.mortalQueue("in", kind)
		a.queue("out", kind)
		a.send("in", "done bad again")
		worker := a.sibling().transactional()
		a.must(worker.take("in").Ack(false))
		a.must(worker.take("in").Reject(false))
		a.must(worker.take("in").Reject(true))
		worker.send("out", "result")
		worker.send("nowhere", "stray")
		worker.sync()
		a.equal("effects before the commit", a.ready("in")+a.ready("out")+a.ready("dead")+len(worker.returns), 0)
		a.must(worker.TxCommit())
		a.equal("returns", len(worker.returns), 1)
		a.restart()
		a.drains("in", "again*")
		a.drains("out", "result")
		a.drains("dead", "bad")
	})
}

func TestARollbackDropsPublishesAndLeavesDeliveriesUnsettled(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	a.send("q", "1 2 3")
	worker := a.sibling().transactional()
	worker.take("q")
	worker.take("q")
	third := worker.take("q")
	a.must(third.Ack(true))
	worker.send("q", "dropped")
	a.must(worker.TxRollback())
	a.equal("ready", a.ready("q"), 0)
	a.must(worker.Ack(2, true))
	a.must(worker.TxCommit())
	a.must(third.Ack(false))
	worker.send("q", "uncommitted")
	a.must(worker.Close())
	a.drains("q", "3*")
}

func TestACommitFailsIfAQueueCouldNotTakeItsMessage(t *testing.T) {
	a := startApp(t)
	a.queue("small", amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	worker := a.sibling().transactional()
	worker.send("small", "fits over")
	a.refused(worker.TxCommit(), amqp.PreconditionFailed, "partial tx")
	a.drains("small", "fits")

	worker = a.sibling().transactional()
	worker.send("small", "orphan")
	worker.sync()
	_, err := a.QueueDelete("small", false, false, false)
	a.must(err)
	a.refused(worker.TxCommit(), amqp.PreconditionFailed, "partial tx")
}

func TestAChannelHasTransactionsOrConfirmsButNotBoth(t *testing.T) {
	a := startApp(t)
	a.refused(a.sibling().transactional().Confirm(false), amqp.PreconditionFailed, "tx to confirm")
	a.refused(a.sibling().TxCommit(), amqp.PreconditionFailed, "not transactional")
	a.refused(a.sibling().TxRollback(), amqp.PreconditionFailed, "not transactional")
	a.refused(a.Tx(), amqp.PreconditionFailed, "confirm to tx")
}
