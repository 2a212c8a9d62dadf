package broker_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

const directReplyTo = "amq.rabbitmq.reply-to"

func (a *app) awaitReplies() (<-chan amqp.Delivery, error) {
	return a.Consume(directReplyTo, "", true, false, false, false, nil)
}

func TestADirectReplyReachesTheChannelThatAsked(t *testing.T) {
	server := startApp(t)
	server.queue("requests")
	askers := map[string]*app{"one": server.stranger(), "two": server.stranger()}
	replies := map[string]<-chan amqp.Delivery{}
	for name, asker := range askers {
		var err error
		replies[name], err = asker.awaitReplies()
		server.must(err)
		asker.sendAs("requests", name, amqp.Publishing{ReplyTo: directReplyTo})
	}
	for range askers {
		request := server.take("requests")
		name := string(request.Body)
		server.equal("outcome", server.send(request.ReplyTo, "to-"+name), "ack")
		server.receives(replies[name], "to-"+name)

		_, _, err := server.sibling().Get(request.ReplyTo, true)
		server.refused(err, amqp.NotFound, "")
		server.equal("the address is alive", server.hasQueue(request.ReplyTo), true)
		server.must(askers[name].Close())
		server.equal("the address is alive", server.hasQueue(request.ReplyTo), false)
		server.equal("a late reply", server.send(request.ReplyTo, "late"), "returned")
	}
}

func TestDirectRepliesNeedExactlyOneConsumerWithoutAcks(t *testing.T) {
	a := startApp(t)
	_, err := a.sibling().Consume(directReplyTo, "", false, false, false, false, nil)
	a.refused(err, amqp.PreconditionFailed, "cannot acknowledge")

	deaf := a.sibling()
	deaf.post("", "requests", amqp.Publishing{ReplyTo: directReplyTo})
	deaf.ended(amqp.PreconditionFailed, "reply consumer does not exist")

	_, err = a.awaitReplies()
	a.must(err)
	_, err = a.awaitReplies()
	a.refused(err, amqp.PreconditionFailed, "already set")
}
