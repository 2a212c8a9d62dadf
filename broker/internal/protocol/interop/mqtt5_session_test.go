package interop

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	packets5 "github.com/eclipse/paho.golang/packets"
	paho5 "github.com/eclipse/paho.golang/paho"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestMQTT5ASessionEndsWithItsQueuesOnceItsExpiryHasPassed(t *testing.T) {
	n := start(t)
	brief, shortened, kept := n.device5("brief", lasting(1)), n.device5("shortened", lasting(hour)), n.device5("kept", lasting(1<<32-1))
	equal(t, "the longest expiry", *kept.connAck.Properties.SessionExpiryInterval, 24*hour)
	for _, d := range []*device5{brief, shortened, kept} {
		d.subscribe("a")
	}
	brief.drop()
	kept.disconnect()
	_ = shortened.client.Disconnect(&paho5.Disconnect{Properties: &paho5.DisconnectProperties{SessionExpiryInterval: new(uint32(0))}})
	n.awaitCount("/connections", 0)
	n.restart()

	n.awaitCount("/queues", 1)
	for id, present := range map[string]bool{"brief": false, "shortened": false, "kept": true} {
		equal(t, "a session is present for "+id, n.device5(id, lasting(0)).connAck.SessionPresent, present)
	}
	n.restart()
	n.awaitCount("/queues", 0)
	n.awaitMetric("warren_mqtt_session_bytes 0")
}

func TestMQTT5AClientThatHasLostAQueueIsToldThatItHasNoSession(t *testing.T) {
	n := start(t)
	d := n.device5("d", lasting(hour))
	d.subscribe("a")
	n.api("DELETE", "/queues/%2F/mqtt-subscription-dqos1", "")
	equal(t, "the code", testenv.Receive(t, d.ends), 0x98)
	equal(t, "a session is present", n.device5("d", lasting(hour)).connAck.SessionPresent, false)
}

func TestMQTT5ASessionPassesBetweenTheVersions(t *testing.T) {
	n := start(t)
	n.device("d", persistent).subscribe("a", 1)
	d := n.device5("d", lasting(1))
	equal(t, "a session is present in MQTT 5", d.connAck.SessionPresent, true)
	d.subscribeWith(7, paho5.SubscribeOptions{Topic: "b", QoS: 1})
	d.subscribe("$share/g/c")

	old := n.device("d", persistent)
	equal(t, "a session is present in MQTT 3", old.connAck.SessionPresent(), true)
	n.awaitMetric("warren_mqtt_sessions 0")
	old.await(old.client.Unsubscribe("b"))
	old.publish(published{"c", "shared", 1, false}, published{"b", "unsubscribed", 1, false}, published{"a", "kept", 1, false})
	old.expect(published{"a", "kept", 1, false})
}

func TestMQTT5MessagesExpireInQueuesAndAsRetainedOnesAcrossARestart(t *testing.T) {
	n := start(t)
	d, publisher := n.device5("d", lasting(hour)), n.device5("publisher")
	d.subscribe("a/+")
	d.disconnect()
	n.awaitCount("/connections", 1)
	n.bindQueue("clock", "a.1", nil)
	for _, seconds := range []uint32{hour, 1} {
		publisher.send(paho5.Publish{
			Topic: fmt.Sprint("a/", seconds), Retain: true, Payload: fmt.Append(nil, seconds), Properties: &paho5.PublishProperties{MessageExpiry: &seconds},
		})
	}
	n.restart()
	testenv.Eventually(t, "a second has passed", func() bool { return strings.Contains(n.api("GET", "/queues/%2F/clock", ""), `"messages":0`) })

	d = n.device5("d", lasting(hour))
	d.subscribe("a/+")
	for _, retained := range []bool{false, true} {
		if m := d.expect("3600"); m.Retain != retained || *m.Properties.MessageExpiry >= hour || *m.Properties.MessageExpiry < hour/2 {
			t.Errorf("got %v", m)
		}
	}
	d.expectNoMore()
}

func TestMQTT5ADelayedWillIsPublishedUnlessItsClientComesBack(t *testing.T) {
	n := start(t)
	watcher := n.device5("watcher")
	watcher.subscribe("will/+")
	expectWill := func(id string) {
		t.Helper()
		m := watcher.expect("gone")
		equal(t, "the will", []string{m.Topic, m.Properties.User.Get("why")}, []string{"will/" + id, "lost"})
	}
	n.device5("polite", lasting(1), delayedWill(1)).disconnect()
	n.device5("back", lasting(hour), delayedWill(hour)).drop()
	n.device5("back", lasting(0)).disconnect() // ends the session, which would publish a will that it still had
	n.device5("waiting", lasting(hour), delayedWill(hour)).drop()

	n.device5("no-session", delayedWill(hour)).drop()
	expectWill("no-session")
	n.device5("late", lasting(hour), delayedWill(1)).drop()
	expectWill("late")
	_ = n.device5("expired", lasting(1), delayedWill(hour)).client.Disconnect(&paho5.Disconnect{ReasonCode: 0x04})
	expectWill("expired")
	n.device5("waiting", cleanStart)
	expectWill("waiting")
	n.device5("late", cleanStart)
	watcher.expectNoMore()
}

func TestMQTT5ADelayedWillNeedsItsUsersRightsWhenItIsDue(t *testing.T) {
	n := start(t)
	n.addUser("fleet", "", "^amq.topic$", "")
	n.addUser("other", "", "^amq.topic$", "")
	for _, id := range []string{"allowed", "revoked"} {
		n.device5(id, as("fleet"), lasting(hour), delayedWill(hour)).drop()
	}
	n.awaitCount("/connections", 0)
	equal(t, "another user would cancel the will", n.tryDevice5("allowed", as("other"), lasting(hour)).connAck.ReasonCode, 0x87)
	n.api("PUT", "/topic-permissions/%2F/fleet", `{"exchange": "amq.topic", "write": "allowed", "read": ""}`)
	for _, id := range []string{"allowed", "revoked"} {
		n.device5(id, cleanStart)
	}
	equal(t, "the wills", n.retainedWills(), []string{"allowed"})
}

func TestMQTT5ATraceNamesADelayedWillAndNoQueueThatNoLocalPassedOver(t *testing.T) {
	n := start(t)
	n.api("PUT", "/vhosts/%2F", `{"tracing": true}`)
	ch := n.bindQueue("traces", "none", nil)
	testenv.Must(t, ch.QueueBind("traces", "publish.#", "amq.rabbitmq.trace", false, nil))
	traces, err := ch.Consume("traces", "", true, false, false, false, nil)
	testenv.Must(t, err)
	d := n.device5("d", lasting(hour), delayedWill(hour))
	d.subscribeWith(0, paho5.SubscribeOptions{Topic: "a", QoS: 1, NoLocal: true})
	d.send(paho5.Publish{Topic: "a"})
	equal(t, "the queues", fmt.Sprint(testenv.Receive(t, traces).Headers["routed_queues"]), "[]")
	n.device5("d", cleanStart)
	equal(t, "the connection", testenv.Receive(t, traces).Headers["connection"], any("delayed will of d"))
}

func TestMQTT5ConnectionsThatRaceForAClientIDLeaveOneWithTheSession(t *testing.T) {
	n := start(t)
	n.device5("d", lasting(hour), delayedWill(hour)).subscribe("$share/g/a")
	var racers sync.WaitGroup
	for range 20 {
		w := n.dial("mqtt")
		racers.Go(func() {
			_, _ = fmt.Fprint(w.out, packet(0x10, text("MQTT")+"\x05\x00\x00\x00"+properties("\x11\x00\x00\x10\x00")+text("d")))
			_, _ = packets5.ReadPacket(w.in) // it may be taken over before its CONNACK
		})
	}
	racers.Wait()
	d := n.device5("d", lasting(hour))
	d.publish("a", "x")
	d.expect("x")
	n.awaitCount("/connections", 1)
	n.awaitMetric("warren_mqtt_sessions 1")
	equal(t, "the wills", n.retainedWills(), nil)
}

func TestMQTT5ASharedSubscriptionGivesEachMessageToOneMember(t *testing.T) {
	n := start(t)
	n.api("PUT", "/vhosts/%2F", `{"default_queue_type": "stream"}`)
	publisher, a, b, otherGroup := n.device5("publisher"), n.device5("a"), n.device5("b"), n.device5("c")
	publisher.send(paho5.Publish{Topic: "jobs/0", Retain: true, Payload: []byte("retained")})
	a.subscribeWith(5, paho5.SubscribeOptions{Topic: "$share/g/jobs/+", QoS: 1})
	b.subscribe("$share/g/jobs/+")
	otherGroup.subscribe("$share/h/jobs/+")
	n.awaitMetric("warren_mqtt_shared_subscriptions 2")

	publisher.publish("jobs/1", "1", "2", "3", "4")
	equal(t, "the identifier", *a.expect("1", "3").Properties.SubscriptionIdentifier, 5)
	equal(t, "the topic", b.expect("2", "4").Topic, "jobs/1")
	otherGroup.expect("1", "2", "3", "4")

	equal(t, "the UNSUBACKs", []byte{a.unsubscribe("$share/g/jobs/+"), a.unsubscribe("$share/g/jobs/+")}, []byte{0, 0x11})
	publisher.publish("jobs/1", "5", "6")
	b.expect("5", "6")
	b.drop()
	otherGroup.disconnect()
	n.awaitCount("/queues", 0)
}

func TestMQTT5AStalledMemberHoldsTenMessagesAndGivesThemBackWhenItGoes(t *testing.T) {
	n := start(t)
	stalled, publisher := n.rawDevice5("mqtt", "stalled", ""), n.device5("publisher")
	stalled.subscribe5("$share/g/a")
	var bodies []string
	for i := range 30 {
		bodies = append(bodies, fmt.Sprint(i, filler(64<<10)))
	}
	publisher.publish("a", bodies...)
	d := n.device5("d")
	d.subscribe("$share/g/a")
	d.expect(bodies[10:]...)
	n.device5("stalled") // a takeover does not wait for it to read
	d.expect(bodies[:10]...)
}

func TestMQTT5ASessionHasALimitOnSharedSubscriptions(t *testing.T) {
	n := start(t)
	w, filters := n.rawDevice5("mqtt", "d", ""), ""
	for i := range 257 {
		filters += text(fmt.Sprint("$share/", i, "/a")) + "\x00"
	}
	w.write(packet(0x82, "\x00\x01\x00"+filters))
	ack := next5[*packets5.Suback](w)
	equal(t, "the codes", ack.Reasons, append(make([]byte, 256), 0x97))
	equal(t, "the reason names the limit", strings.Contains(ack.Properties.ReasonString, "256 shared subscriptions"), true)
}

// leaveSessions makes one of each thing that MQTT 5 stores, and leaves the clients connected.
func (n *node) leaveSessions() {
	d := n.device5("d", lasting(hour), delayedWill(hour), manualAcks5)
	d.subscribeWith(7, paho5.SubscribeOptions{Topic: "own", QoS: 1})
	member := n.device5("member", lasting(hour), manualAcks5)
	member.subscribeWith(8, paho5.SubscribeOptions{Topic: "$share/g/shared", QoS: 1})
	n.device5("lost", lasting(1), delayedWill(hour)).subscribe("$share/alone/x")
	n.device5("fleeting").subscribe("$share/fleeting/x")
	for _, topic := range []string{"own", "shared"} {
		d.send(paho5.Publish{Topic: topic, Payload: []byte(topic), Properties: requestProperties()})
	}
	d.expect("own")
	member.expect("shared")
}

// findSessions checks what another broker has made of leaveSessions, once the clients that do not come back have expired.
func (n *node) findSessions() {
	n.awaitCount("/queues", 2)
	for _, left := range []struct {
		client, body string
		id           int
	}{{"d", "own", 7}, {"member", "shared", 8}} {
		d, want := n.device5(left.client, lasting(hour)), requestProperties()
		want.SubscriptionIdentifier = &left.id
		m := d.expect(left.body)
		equal(n.t, "the session, the flag and the properties", []any{d.connAck.SessionPresent, m.Duplicate(), m.Properties}, []any{true, true, want})
	}
	equal(n.t, "the wills", n.retainedWills(), []string{"lost"})
}

func TestMQTT5SessionsSurviveARestart(t *testing.T) {
	n := start(t)
	n.leaveSessions()
	n.restart()
	n.findSessions()
}

func TestMQTT5SessionsSurviveAFailover(t *testing.T) {
	t.Parallel()
	leader, followers := elect(t, startCluster(t))
	followers[0].leaveSessions()
	testenv.Must(t, leader.Close())
	_, followers = elect(t, followers)
	followers[0].findSessions()
}

// A backup has the sessions as a crash leaves them: with their clients connected.
func TestMQTT5SessionsSurviveABackupAndRestore(t *testing.T) {
	n := start(t)
	n.leaveSessions()
	restored := newNode(t)
	restored.api("POST", "/warren/restore", n.api("GET", "/warren/backup", ""))
	restored.findSessions()
	restored.api("DELETE", "/vhosts/%2F", "")
	restored.restart()
	restored.awaitCount("/vhosts", 0)
}

var smallPackets = connectWith(func(p *paho5.ConnectProperties) { p.MaximumPacketSize = new(uint32(200)) })

func TestMQTT5ASharedMessageGoesToAMemberThatTakesItsSize(t *testing.T) {
	n := start(t)
	publisher, small, w := n.device5("publisher"), n.device5("small", smallPackets), n.rawDevice5("mqtt", "large", "")
	small.subscribe("$share/g/a")
	w.subscribe5("$share/g/a")
	publisher.publish("a", slices.Repeat([]string{filler(300)}, 25)...) // more than can be in flight
	for range 25 {
		w.ack5(next5[*packets5.Publish](w), 0)
	}
	publisher.publish("a", "1", "2")
	equal(t, "the small member's turn", len(testenv.Receive(t, small.messages).Payload), 1)
}

func TestMQTT5ASharedMessageThatIsTooLargeWaitsForAMemberThatIsAway(t *testing.T) {
	n := start(t)
	ch := n.bindQueue("dead", "dead", nil)
	n.api("PUT", "/policies/%2F/p", `{"pattern": "-shared$", "definition": {"dead-letter-exchange": "amq.topic", "dead-letter-routing-key": "dead"}}`)
	publisher, small, large := n.device5("publisher"), n.device5("small", smallPackets), n.device5("large", lasting(hour))
	small.subscribe("$share/g/a")
	large.subscribe("$share/g/a")
	large.disconnect()
	n.awaitCount("/consumers", 1)
	publisher.send(paho5.Publish{Topic: "a", Payload: []byte(filler(300)), Properties: &paho5.PublishProperties{MessageExpiry: new(uint32(hour))}})
	publisher.publish("a", "behind it")
	small.expect("behind it")
	large = n.device5("large", lasting(hour))
	equal(t, "its expiry has gone on", *large.expect(filler(300)).Properties.MessageExpiry < hour, true)

	large.unsubscribe("$share/g/a")
	publisher.publish("a", filler(301))
	testenv.Eventually(t, "one that no member takes is a dead letter", func() bool {
		m, _, err := ch.Get("dead", true)
		return err == nil && len(m.Body) == 301
	})
}

func TestMQTT5ASharedSubscriptionKeepsItsMessagesThroughAPlannedRestart(t *testing.T) {
	n := start(t)
	n.device5("member", lasting(hour), manualAcks5).subscribe("$share/g/a")
	n.device5("fleeting", manualAcks5).subscribe("$share/g/a")
	var bodies []string
	for i := range 30 { // each member holds ten, and ten wait
		bodies = append(bodies, fmt.Sprint(i))
	}
	n.device5("publisher").publish("a", bodies...)
	for range 2 { // the second finds the member away
		testenv.Must(t, n.Close())
		n.open()
	}
	n.device5("member", lasting(hour)).expect(bodies...)
}
