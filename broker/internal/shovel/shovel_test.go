package shovel_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestMessagesMoveOnceAndInOrder(t *testing.T) {
	forEachPairOfEnds(t, func(t *testing.T, r route) {
		r.from.fill("a", 1500)
		r.start(keys{"src-queue": "a", "dest-queue": "b", "dest-queue-args": keys{"x-queue-type": "quorum"}})
		r.from.publish("", "a", numbered(1500, 10)...)
		r.from.holds("a", 0)
		r.to.holds("b", 1510)
		r.to.declare("b", amqp.Table{"x-queue-type": "quorum"})
		equal(t, "second copies", r.to.receivesInOrder("b", 1510), 0)
		r.home.awaitStatus(func(s status) bool { return s.State == "running" && s.Forwarded == 1510 && s.Pending == 0 })
	})
}

func TestAFullDestinationHoldsTheShovelUpAndLosesNothing(t *testing.T) {
	forEachPairOfEnds(t, func(t *testing.T, r route) {
		r.from.fill("a", 40)
		r.to.declare("b", amqp.Table{"x-max-length": 5, "x-overflow": "reject-publish"})
		r.start(keys{"src-queue": "a", "dest-queue": "b"})
		equal(t, "the flow", r.home.awaitState("running", "full").Flow, "blocked")
		r.from.holds("a", 35)
		equal(t, "second copies", r.to.receivesInOrder("b", 40), 0)
		r.from.holds("a", 0)
		r.home.awaitStatus(func(s status) bool { return s.Flow == "running" && s.Reason == "" })
	})
}

func TestAnUnroutableMessageWaitsWithoutBeingRedelivered(t *testing.T) {
	forEachPairOfEnds(t, func(t *testing.T, r route) {
		// A single redelivery would take the messages out of this queue.
		r.from.declare("a", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 0})
		r.from.publish("", "a", numbered(0, 3)...)
		r.to.declare("b", nil)
		r.start(keys{"src-queue": "a", "dest-exchange": "amq.direct", "dest-exchange-key": "k"})
		r.home.awaitState("terminated", "routes the key 'k' to no queue")
		r.from.holds("a", 3)
		testenv.Must(t, r.to.ch.QueueBind("b", "k", "amq.direct", false, nil))
		equal(t, "second copies", r.to.receivesInOrder("b", 3), 0)
		r.from.holds("a", 0)
	})
}

func TestAFullQueueBehindAnExchangeGivesItsNeighbourNoSecondCopies(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.fill("a", 10)
	s.declare("small", amqp.Table{"x-max-length": 2, "x-overflow": "reject-publish"})
	s.declare("large", nil)
	for _, queue := range []string{"small", "large"} {
		testenv.Must(t, s.ch.QueueBind(queue, "", "amq.fanout", false, nil))
	}
	s.start(keys{"src-uri": here, "src-queue": "a", "dest-uri": here, "dest-exchange": "amq.fanout"})
	s.awaitState("running", "queue 'small' in vhost '/' is full")
	equal(t, "second copies", s.receivesInOrder("small", 10)+s.receivesInOrder("large", 10), 0)
}

func TestNothingIsLostOrReorderedWhenConnectionsBreak(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			home, from, to := newSite(t), newSite(t), newSite(t)
			cutAfter := func(stream uint64, most int) func() int {
				random := rand.New(rand.NewPCG(seed, stream))
				return func() int { return 8 + random.IntN(most) }
			}
			source, destination := newRelay(t, from.Addr("amqp"), cutAfter(1, 400)), newRelay(t, to.Addr("amqp"), cutAfter(2, 12))
			from.fill("a", 600)
			home.start(keys{"src-uri": source.uri(), "src-queue": "a", "src-prefetch-count": 20, "dest-uri": destination.uri(), "dest-queue": "b"})
			from.holds("a", 0)
			to.receivesInOrder("b", 600)
			if source.accepted() < 2 || destination.accepted() < 2 {
				t.Errorf("the ends were connected %d and %d times, so one never broke", source.accepted(), destination.accepted())
			}
		})
	}
}

func TestNothingIsAcknowledgedBeforeItsConfirmAndShutdownDoesNotWaitForOne(t *testing.T) {
	t.Parallel()
	home, to := newSite(t), newSite(t)
	destination := newRelay(t, to.Addr("amqp"), nil)
	home.start(keys{"src-uri": here, "src-queue": "a", "dest-uri": destination.uri() + "?heartbeat=600", "dest-queue": "b", "ack-mode": "no-ack"})
	home.awaitState("running", "")
	destination.towardsBroker.Lock()
	defer destination.towardsBroker.Unlock()
	home.fill("a", 5)
	home.awaitStatus(func(s status) bool { return s.Pending == 5 })
	home.Restart()
	home.holds("a", 5)
}

func TestAfterALostConnectionItWaitsForTheSourceToNotice(t *testing.T) {
	t.Parallel()
	home, from := newSite(t), newSite(t)
	source := newRelay(t, from.Addr("amqp"), nil)
	from.fill("a", 30)
	home.declare("b", amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	home.start(keys{"src-uri": source.uri() + "?heartbeat=14", "src-queue": "a", "src-prefetch-count": 10, "dest-uri": here, "dest-queue": "b"})
	home.awaitStatus(func(s status) bool { return s.Forwarded == 1 && s.Pending == 10 && s.Flow == "blocked" })
	lost := source.cutShovelSide()
	home.API().Do(http.MethodPut, "/warren/queues/%2F/b/arguments", `{"arguments": {}}`)
	home.awaitState("starting", "lost one")
	testenv.Must(t, lost[0].Close())
	home.receivesInOrder("b", 30)
}

func TestItGoesOnAfterARestartAndEndsWithItsVhost(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.API().Do(http.MethodPut, "/vhosts/v", "")
	s.API().Do(http.MethodPut, "/parameters/shovel/v/s", parameter(keys{"src-uri": here, "src-queue": "a", "dest-uri": here, "dest-queue": "b"}))
	s.RestartWithoutHandover()
	s.connect()
	s.fill("a", 3)
	s.holds("b", 3)
	s.API().Do(http.MethodDelete, "/vhosts/v", "")
	equal(t, "the shovels", len(s.statuses()), 0)
	s.Restart()
	equal(t, "the parameters", s.API().Do(http.MethodGet, "/parameters", ""), "[]")
}

func TestItTakesTheFirstAddressThatAnswers(t *testing.T) {
	t.Parallel()
	home, to := newSite(t), newSite(t)
	home.fill("a", 1)
	home.start(keys{"src-uri": here, "src-queue": "a", "dest-queue": "b", "dest-uri": []string{"amqp://" + to.Addr("http") + "?connection_timeout=50", to.URL("guest", "wrong", "/"), to.uri()}})
	to.holds("b", 1)
	equal(t, "the address", home.awaitState("running", "").DestURI, "amqp://"+to.Addr("amqp"))
}

func TestWithNoReconnectDelayItWaitsToBeRestarted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start(keys{"src-uri": here, "src-queue": "a", "src-predeclared": true, "dest-uri": here, "dest-queue": "b", "reconnect-delay": 0})
	s.awaitState("terminated", "waits to be restarted")
	s.fill("a", 1)
	s.API().Do(http.MethodDelete, "/shovels/vhost/%2F/s/restart", "")
	s.holds("b", 1)
}

func TestItDeletesItselfAfterSoManyMessages(t *testing.T) {
	forEachPairOfEnds(t, func(t *testing.T, r route) {
		r.from.fill("a", 20)
		for _, c := range []struct {
			after any
			left  int
		}{{0, 20}, {7, 13}, {7, 6}, {"queue-length", 0}, {"queue-length", 0}} {
			r.start(keys{"src-queue": "a", "dest-queue": "b", "src-delete-after": c.after})
			testenv.Eventually(t, "the shovel has gone", func() bool { return r.home.API().Do(http.MethodGet, "/parameters", "") == "[]" })
			r.from.holds("a", c.left)
		}
		equal(t, "second copies", r.to.receivesInOrder("b", 20), 0)
	})
}

func TestAnExchangeIsReadWithItsKeysKeptAndHeadersAdded(t *testing.T) {
	forEachPairOfEnds(t, func(t *testing.T, r route) {
		r.to.declare("b", nil)
		testenv.Must(t, r.to.ch.QueueBind("b", "eu.fr", "amq.direct", false, nil))
		r.start(keys{
			"src-exchange": "amq.topic", "src-exchange-key": "eu.*", "dest-exchange": "amq.direct", "dest-add-forward-headers": true,
			"add-timestamp-header": true, "dest-publish-properties": keys{"app_id": "moved", "priority": 3},
		})
		r.home.awaitState("running", "")
		r.from.publish("amq.topic", "us.ny", amqp.Publishing{})
		r.from.publish("amq.topic", "eu.fr", amqp.Publishing{AppId: "own", Type: "kept", UserId: "guest"})
		d := r.to.take("b")
		equal(t, "the message", fmt.Sprint(d.RoutingKey, d.AppId, d.Type, d.Priority, d.UserId), "eu.frmovedkept3guest")
		hop := d.Headers["x-shovelled"].([]any)[0].(amqp.Table)
		equal(t, "the hop", fmt.Sprint(hop["shovel-name"], hop["src-exchange"], hop["dest-exchange"]), "samq.topicamq.direct")
		equal(t, "a password is in the header", strings.Contains(fmt.Sprint(hop), "guest"), false)
		equal(t, "it has a time", d.Headers["x-shovelled-timestamp"].(int64) >= time.Now().Add(-time.Hour).Unix(), true)
	})
}

func TestAMessageThatWouldComeBackIsHeld(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.fill("a", 1)
	testenv.Must(t, s.ch.QueueBind("a", "", "amq.fanout", false, nil))
	s.start(keys{"src-uri": here, "src-queue": "a", "dest-uri": here, "dest-exchange": "amq.fanout"})
	equal(t, "forwarded", s.awaitState("terminated", "routed back").Forwarded, 0)
	s.start(keys{"src-uri": s.uri(), "src-queue": "a", "dest-uri": here, "dest-queue": "a"})
	equal(t, "forwarded", s.awaitState("terminated", "are the same").Forwarded, 0)
}

func TestVerbatimKeepsTheAddressAndAppliesNothingTwice(t *testing.T) {
	t.Parallel()
	home, from := newSite(t), newSite(t)
	from.API().AddUser("alice", "", "/")
	from.declare("a", nil)
	testenv.Must(t, from.ch.QueueBind("a", "#", "amq.topic", false, nil))
	var err error
	from.ch, err = from.DialAs("alice", "alice", "/").Channel()
	testenv.Must(t, err)
	testenv.Must(t, from.ch.Confirm(false))
	m := amqp.Publishing{MessageId: "same", UserId: "alice", DeliveryMode: amqp.Transient}
	from.publish("amq.topic", "order.paid", m, m, m)
	home.declare("b", amqp.Table{"x-max-length": 2, "x-deduplication-window": 3_600_000})
	home.start(keys{"src-uri": from.uri(), "src-queue": "a", "dest-uri": here, "dest-queue": "b", "dest-verbatim": true})
	home.awaitState("running", "is full")
	from.holds("a", 1)
	home.RestartWithoutHandover()
	home.connect()
	for range 3 {
		d := home.take("b")
		equal(t, "the message", fmt.Sprint(d.Exchange, " ", d.RoutingKey, " ", d.UserId, " ", d.DeliveryMode), "amq.topic order.paid alice 1")
	}
	from.holds("a", 0)
}

func TestAMessageOverTheLimitStopsItAndStaysInTheSource(t *testing.T) {
	t.Parallel()
	home, from := newSite(t, func(c *broker.Config) { c.MaxMessageSize = 1000 }), newSite(t)
	from.fill("a", 5)
	from.publish("", "a", amqp.Publishing{Body: make([]byte, 300_000)}, amqp.Publishing{})
	home.start(keys{"src-uri": from.uri(), "src-queue": "a", "dest-uri": here, "dest-queue": "b"})
	home.awaitState("terminated", "has 300000 bytes, and the limit is 1000")
	home.holds("b", 5)
	from.holds("a", 2)
}

func TestLargeMessagesWaitInTheSourceAndNotInMemory(t *testing.T) {
	forEachPairOfEnds(t, func(t *testing.T, r route) {
		r.from.declare("a", nil)
		for i := range 6 {
			r.from.publish("", "a", amqp.Publishing{Body: bytes.Repeat([]byte{byte(i)}, 3<<20)})
		}
		r.to.declare("b", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
		r.start(keys{"src-queue": "a", "dest-queue": "b"})
		r.home.awaitStatus(func(s status) bool { return s.Flow == "blocked" && s.Pending >= 3 })
		r.to.API().Do(http.MethodPut, "/warren/queues/%2F/b/arguments", `{"arguments": {"x-max-length": 1, "x-overflow": "reject-publish"}}`)
		for i := range 6 {
			if pending := r.home.statuses()[0].Pending; pending > 3 {
				t.Errorf("the shovel holds %d messages of 3 MiB", pending)
			}
			equal(t, "the body is whole", bytes.Equal(r.to.take("b").Body, bytes.Repeat([]byte{byte(i)}, 3<<20)), true)
		}
	})
}

func TestTLSIsVerifiedUnlessTheURISaysNot(t *testing.T) {
	t.Parallel()
	certificate, folder := testenv.NewCertificate("guest"), t.TempDir()
	certFile, keyFile := filepath.Join(folder, "cert"), filepath.Join(folder, "key")
	testenv.Must(t, certificate.Write(certFile, keyFile))
	home, to := newSite(t), newSite(t, func(c *broker.Config) {
		c.AMQPS, c.TLSCert, c.TLSKey, c.TLSClientCA = brokertest.AnyPort, certFile, keyFile, certFile
	})
	to.API().AddUser("CN=guest", "", "/")
	uri := "amqps://" + to.Addr("amqps")
	for _, c := range []struct{ uri, authority, state, reason string }{
		{uri, "", "terminated", "unknown authority"},
		{uri, string(certificate.CertPEM), "running", ""},
		{uri + "?cacertfile=" + certFile + "&server_name_indication=other", "", "terminated", "other"},
		{uri + "?verify=verify_none", "", "running", ""},
		{"amqp://" + to.Addr("amqps") + "?connection_timeout=5000", "", "terminated", "destination"},
		{fmt.Sprintf("amqps://nobody@%s?cacertfile=%s&certfile=%[2]s&keyfile=%s&auth_mechanism=external", to.Addr("amqps"), certFile, keyFile), "", "running", ""},
	} {
		definition := keys{"src-uri": here, "src-queue": "a", "dest-uri": c.uri, "dest-queue": "b"}
		if c.authority != "" {
			definition["dest-cacert"] = c.authority
		}
		home.start(definition)
		home.awaitState(c.state, c.reason)
	}
}

func TestShovelsShareOneBudgetAndAStuckOneStopsNoSmallMessages(t *testing.T) {
	t.Parallel()
	// An eighth of this has room for one of the large messages, and not for two.
	s := newSite(t, func(c *broker.Config) { c.MemoryLimit = 200 << 20 })
	s.declare("full", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	for _, name := range []string{"first", "second", "small"} {
		s.declare(name, nil)
		definition := keys{"src-uri": here, "src-queue": name, "dest-uri": here, "dest-queue": "full"}
		if name == "small" {
			definition["dest-queue"] = "b"
		}
		s.API().Do(http.MethodPut, "/parameters/shovel/%2F/"+name, parameter(definition))
	}
	large := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: make([]byte, 13<<20)}
	s.publish("", "first", large)
	s.awaitStatus(func(st status) bool { return st.Name == "first" && st.Pending == 1 })
	s.publish("", "second", large)
	s.publish("", "second", numbered(0, 1)...)
	s.fill("small", 10)
	s.holds("b", 10)
	equal(t, "what the second holds", s.statuses()[1].Pending, 0)
	s.API().Do(http.MethodDelete, "/shovels/vhost/%2F/first", "")
	s.API().Do(http.MethodPut, "/warren/queues/%2F/full/arguments", `{"arguments": {}}`)
	equal(t, "the first body's size", len(s.take("full").Body), len(large.Body))
	s.holds("second", 0)
}

func TestADestinationThatBlocksPublishersIsWaitedFor(t *testing.T) {
	forEachPairOfEnds(t, func(t *testing.T, r route) {
		r.from.fill("a", 5)
		r.to.API().Do(http.MethodPut, "/vhost-limits/%2F/max-bytes", `{"value": 0}`)
		r.start(keys{"src-queue": "a", "dest-queue": "b"})
		equal(t, "the flow", r.home.awaitState("running", "has reached its limit").Flow, "blocked")
		r.to.API().Do(http.MethodDelete, "/vhost-limits/%2F/max-bytes", "")
		equal(t, "second copies", r.to.receivesInOrder("b", 5), 0)
		r.home.awaitStatus(func(s status) bool { return s.Flow == "running" })
	})
}
