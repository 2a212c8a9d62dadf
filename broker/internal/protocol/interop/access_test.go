package interop

import (
	"crypto/tls"
	"net/http"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/warrenmq/warren/internal/testenv"
)

const (
	badCredentials = 4
	notAuthorized  = 5
	refusedFilter  = 0x80
)

func TestLoginsNameAVhostAndAreChecked(t *testing.T) {
	n := start(t)
	n.api("PUT", "/vhosts/plant", "")
	n.addUser("ann", ".*", ".*", ".*")
	for _, c := range []struct {
		vhost, user, password string
		code                  byte
	}{
		{"/", "ann", "ann", 0}, {"plant", "guest", "guest", 0}, {"/", "ann", "wrong", badCredentials}, {"/", "ann", "", badCredentials},
		{"/", "nobody", "x", badCredentials}, {"none", "guest", "guest", badCredentials}, {"plant", "ann", "ann", notAuthorized},
	} {
		equal(t, c.vhost+":"+c.user, n.tryDevice("d", login(c.vhost+":"+c.user, c.password)).connAck.ReturnCode(), c.code)
		if client := n.tryStomp("stomp", "host:"+c.vhost, "login:"+c.user, "passcode:"+c.password); c.code == 0 {
			client.expect("CONNECTED")
		} else {
			client.fails("Bad CONNECT")
			client.drop()
		}
	}
}

func TestWithoutGuestALoginNeedsAPasswordOrACertificate(t *testing.T) {
	n := start(t)
	n.addUser("CN=device", ".*", ".*", ".*")
	n.api("DELETE", "/users/guest", "")
	equal(t, "with nothing", n.tryDevice("d", n.over("mqtts")).connAck.ReturnCode(), badCredentials)
	n.tryStomp("stomps").fails("Bad CONNECT")

	n.trust = &tls.Config{RootCAs: n.trust.RootCAs, Certificates: []tls.Certificate{n.certificate}}
	for _, suffix := range []string{"s", "-wss"} {
		n.device("d", n.over("mqtt"+suffix)).expectNoMore()
		n.stomp("stomp" + suffix).expectNoMore()
	}
	// A browser would show the certificate for any site's page.
	page := n.upgrade("stomp-wss", http.Header{"Origin": {"https://elsewhere.example"}})
	testenv.Must(t, page.WriteMessage(websocket.TextMessage, []byte(encode("CONNECT", ""))))
	_, answer, err := page.ReadMessage()
	testenv.Must(t, err)
	equal(t, "another site's page is refused", strings.HasPrefix(string(answer), "ERROR\n"), true)
}

func TestMQTTTopicPermissionsCoverPublishesFiltersRetainedMessagesAndWills(t *testing.T) {
	n := start(t)
	n.addUser("fleet", ".*", ".*", ".*")
	n.api("PUT", "/topic-permissions/%2F/fleet", `{"exchange": "amq.topic", "write": "^{client_id}\\.", "read": "^{client_id}\\."}`)
	asFleet, watcher := login("fleet", "fleet"), n.device("watcher")
	watcher.publish(published{"other/a", "secret", 1, true})

	d := n.device("car", asFleet, will("other/a", "forged", true))
	equal(t, "codes", []byte{d.subscribe("#", 1), d.subscribe("other/a", 1), d.subscribe("car/#", 1)}, []byte{refusedFilter, refusedFilter, 1})
	d.publish(published{topic: "car/a", qos: 1})
	d.expect(published{topic: "car/a", qos: 1})
	d.isClosedFor(published{"other/a", "forged", 1, true})
	n.device(".*", asFleet).isClosedFor(published{"other/a", "", 1, true})

	n.awaitCount("/connections", 1)
	watcher.subscribe("other/#", 1)
	watcher.expect(published{"other/a", "secret", 1, true})
	watcher.expectNoMore()
}

func TestMQTTAnotherUserNeedsTheRightToASessionToTakeItsClientID(t *testing.T) {
	n := start(t)
	n.addUser("sensor", "", "^amq.topic$", "")
	n.addUser("admin", ".*", ".*", ".*")
	asSensor, owner := login("sensor", "sensor"), n.device("d", persistent)
	owner.subscribe("a", 1)
	refused := func() {
		t.Helper()
		equal(t, "to clean the session", n.tryDevice("d", asSensor, will("a", "x", false)).connAck.ReturnCode(), notAuthorized)
		equal(t, "to resume the session", n.tryDevice("d", asSensor, persistent).connAck.ReturnCode(), notAuthorized)
	}
	refused()
	owner.expectNoMore()
	owner.disconnect()
	n.awaitCount("/connections", 0)
	refused()

	stale := n.device("s", asSensor)
	equal(t, "a subscription", stale.subscribe("a", 1), refusedFilter)
	fresh := n.device("s", asSensor)
	_ = testenv.Receive(t, stale.lost)
	fresh.publish(published{topic: "a", body: "reading", qos: 1})
	n.device("s", login("admin", "admin"))
	_ = testenv.Receive(t, fresh.lost)
	equal(t, "the session is kept", n.device("d", persistent).connAck.SessionPresent(), true)
}

func TestMQTTAConnectionEndsWithItsRightToRead(t *testing.T) {
	n := start(t)
	n.addUser("ann", ".*", ".*", ".*")
	d := n.device("d", login("ann", "ann"))
	d.subscribe("a", 0)
	n.addUser("ann", ".*", ".*", "")
	_ = testenv.Receive(t, d.lost)
}

func TestSTOMPPermissionsCoverEveryDestination(t *testing.T) {
	n := start(t)
	n.addUser("ann", "^(mine|stomp-)", "^(stomp-|amq.topic$)", "^(mine|amq.topic$)")
	n.api("PUT", "/topic-permissions/%2F/ann", `{"exchange": "amq.topic", "write": "^ann", "read": "^ann"}`)
	n.api("PUT", "/queues/%2F/theirs", `{"durable": true}`)
	connect := func() *stompClient { return n.stomp("stomp", "login:ann", "passcode:ann") }
	allowed := connect()
	allowed.do("SUBSCRIBE", "", "id:1", "destination:/queue/mine")
	allowed.fill("/topic/ann.a", "x")
	for _, forbidden := range [][]string{
		{"SEND", "destination:/queue/theirs"}, {"SEND", "destination:/queue/new"}, {"SEND", "destination:/topic/bob"},
		{"SEND", "destination:/exchange/amq.direct/k"}, {"SEND", "destination:/topic/ann", "reply-to:/temp-queue/t"},
		{"SUBSCRIBE", "destination:/queue/theirs"}, {"SUBSCRIBE", "destination:/topic/#"}, {"SUBSCRIBE", "destination:/topic/ann"},
		{"SUBSCRIBE", "destination:/topic/ann", "x-queue-name:theirs"},
	} {
		c := connect()
		c.send(forbidden[0], "", append(forbidden[1:], "receipt:r")...)
		c.fails("access_refused", "receipt-id:r")
		c.drop()
	}
	equal(t, "queues", len(n.list("/queues")), 2)
}
