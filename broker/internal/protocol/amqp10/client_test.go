package amqp10_test

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"
	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

// app is an application with a session of go-amqp, and an AMQP 0-9-1 channel for the topology.
type app struct {
	t       testing.TB
	ctx     context.Context
	broker  *brokertest.Broker
	conn    *amqp.Conn
	session *amqp.Session
	ch      *amqp091.Channel
}

func startApp(t testing.TB, options ...func(*broker.Config)) *app {
	ctx, cancel := context.WithTimeout(context.Background(), 2*testenv.Timeout)
	t.Cleanup(cancel)
	a := &app{t: t, ctx: ctx, broker: brokertest.Start(t, options...)}
	a.connect()
	return a
}

func (a *app) connect() {
	a.ch = a.broker.Channel()
	a.must(a.ch.Confirm(false))
	a.login(amqp.ConnOptions{SASLType: amqp.SASLTypePlain("guest", "guest")})
}

func (a *app) dial(options amqp.ConnOptions) (*amqp.Conn, *amqp.Session, error) {
	conn, err := amqp.Dial(a.ctx, "amqp://"+a.broker.Addr("amqp"), &options)
	if err != nil {
		return nil, nil, err
	}
	a.t.Cleanup(func() { _ = conn.Close() })
	session, err := conn.NewSession(a.ctx, nil)
	return conn, session, err
}

func (a *app) login(options amqp.ConnOptions) {
	a.t.Helper()
	var err error
	a.conn, a.session, err = a.dial(options)
	a.must(err)
}

func (a *app) restart() {
	a.broker.RestartWithoutHandover()
	a.connect()
}

func (a *app) must(err error) {
	a.t.Helper()
	testenv.Must(a.t, err)
}

func (a *app) equal(what string, got, want any) {
	a.t.Helper()
	if !reflect.DeepEqual(got, want) {
		a.t.Errorf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

// queue declares a durable queue, with arguments as names and values in turn.
func (a *app) queue(name string, arguments ...any) {
	a.t.Helper()
	table := amqp091.Table{}
	for i := 0; i < len(arguments); i += 2 {
		table[arguments[i].(string)] = arguments[i+1]
	}
	_, err := a.ch.QueueDeclare(name, true, false, false, false, table)
	a.must(err)
}

// workQueue declares "work" of that type, whose dead letters go to "dead".
func (a *app) workQueue(kind string) {
	a.queue("dead")
	a.queue("work", "x-queue-type", kind, "x-dead-letter-exchange", "", "x-dead-letter-routing-key", "dead")
}

func (a *app) ready(queue string) int {
	a.t.Helper()
	q, err := a.ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	a.must(err)
	return q.Messages
}

func (a *app) publish091(queue string, m amqp091.Publishing) {
	a.t.Helper()
	confirm, err := a.ch.PublishWithDeferredConfirm("", queue, false, false, m)
	a.must(err)
	a.equal("confirmed", confirm.Wait(), true)
}

func (a *app) get091(queue string) (d amqp091.Delivery) {
	a.t.Helper()
	testenv.Eventually(a.t, queue+" has a message", func() (found bool) {
		var err error
		d, found, err = a.ch.Get(queue, true)
		a.must(err)
		return found
	})
	return d
}

func (a *app) sender(address string) *amqp.Sender {
	a.t.Helper()
	sender, err := a.session.NewSender(a.ctx, address, nil)
	a.must(err)
	return sender
}

// outcome sends a message and gives what became of it.
func (a *app) outcome(sender *amqp.Sender, m *amqp.Message) amqp.DeliveryState {
	a.t.Helper()
	receipt, err := sender.SendWithReceipt(a.ctx, m, nil)
	a.must(err)
	state, err := receipt.Wait(a.ctx)
	a.must(err)
	return state
}

func (a *app) send(address string, messages ...*amqp.Message) {
	a.t.Helper()
	sender := a.sender(address)
	for _, m := range messages {
		a.equal("outcome", a.outcome(sender, m), &amqp.StateAccepted{})
	}
	a.must(sender.Close(a.ctx))
}

// texts makes a durable message of each word.
func texts(words string) (messages []*amqp.Message) {
	for word := range strings.FieldsSeq(words) {
		messages = append(messages, &amqp.Message{Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Data: [][]byte{[]byte(word)}})
	}
	return messages
}

// manual is the credit of a receiver that issues its own.
const manual = -1

func (a *app) receiver(address string, credit int32) *amqp.Receiver {
	a.t.Helper()
	receiver, err := a.session.NewReceiver(a.ctx, address, &amqp.ReceiverOptions{Credit: credit})
	a.must(err)
	return receiver
}

func (a *app) receive(receiver *amqp.Receiver) *amqp.Message {
	a.t.Helper()
	m, err := receiver.Receive(a.ctx, nil)
	a.must(err)
	return m
}

// receives expects a message for each word, and gives the last.
func (a *app) receives(receiver *amqp.Receiver, words string) (m *amqp.Message) {
	a.t.Helper()
	for word := range strings.FieldsSeq(words) {
		m = a.receive(receiver)
		a.equal("body", string(m.GetData()), word)
	}
	return m
}

// conditionOf gives the condition that the broker ended something with, or else the error's text.
func conditionOf(err error) string {
	if remote, ok := errors.AsType[*amqp.Error](err); ok {
		return string(remote.Condition)
	}
	if err == nil {
		return ""
	}
	return err.Error()
}
