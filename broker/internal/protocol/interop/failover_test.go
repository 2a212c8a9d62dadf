package interop

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/internal/testenv"
)

// peerAddress stays below the ports that the system hands out, so that it is still free when it is used.
func peerAddress(t *testing.T) (address string) {
	testenv.Eventually(t, "a port is free", func() bool {
		address = fmt.Sprint("127.0.0.1:", 12000+rand.IntN(3000))
		l, err := net.Listen("tcp", address)
		return err == nil && l.Close() == nil
	})
	return address
}

func startCluster(t *testing.T) (nodes []*node) {
	var peers []string
	for i := range 3 {
		peers = append(peers, fmt.Sprint(i, "=", peerAddress(t)))
	}
	secret := writeFile(t, []byte("a secret of these three nodes"))
	for i := range 3 {
		nodes = append(nodes, newNode(t, func(c *broker.Config) {
			c.Node, c.Peers, c.PeerSecret = fmt.Sprint(i), strings.Join(peers, ","), secret
		}))
	}
	return nodes
}

// elect waits until the nodes are ready and agree that one of them leads.
func elect(t *testing.T, nodes []*node) (leader *node, followers []*node) {
	testenv.Eventually(t, "a leader is elected", func() bool {
		leader, followers = nil, nil
		var named []string
		for _, n := range nodes {
			var view struct{ Leader string }
			_, reply := n.request("metrics", "GET", "/cluster", "")
			testenv.Must(t, json.Unmarshal([]byte(reply), &view))
			if status, _ := n.request("metrics", "GET", "/readyz", ""); status != http.StatusOK {
				return false
			}
			if named = append(named, view.Leader); view.Leader == n.config.Node {
				leader = n
			} else {
				followers = append(followers, n)
			}
		}
		return leader != nil && len(slices.Compact(named)) == 1
	})
	return leader, followers
}

func TestSessionsRetainedMessagesAndDurableSubscriptionsSurviveAFailover(t *testing.T) {
	t.Parallel()
	leader, followers := elect(t, startCluster(t))
	suffixes := []string{"", "s", "-ws", "-wss"}
	durable := func(id string) []string {
		return []string{"id:d" + id, "destination:/topic/a.*", "durable:true", "auto-delete:false", "ack:client"}
	}
	var devices []*device
	var clients []*stompClient
	for _, suffix := range suffixes {
		n := followers[0]
		d, c := n.device("d"+suffix, n.over("mqtt"+suffix), persistent, manualAcks), n.stomp("stomp"+suffix)
		d.expectNoMore()      // uses up a packet id, so that a new count would give others
		d.subscribe("a/+", 1) // its SUBACK shows that the PUBACK is stored
		c.do("SUBSCRIBE", "", durable(suffix)...)
		devices, clients = append(devices, d), append(clients, c)
	}
	followers[1].device("publisher").publish(published{"a/1", "mqtt", 1, true})
	followers[1].stomp("stomp").fill("/topic/a.2", "stomp", "persistent:true")
	sent := []published{{"a/1", "mqtt", 1, false}, {"a/2", "stomp", 1, false}}
	var packetIDs []uint16
	for i := range suffixes {
		packetIDs = append(packetIDs, devices[i].expect(sent...).MessageID())
		clients[i].receives("mqtt stomp")
	}

	testenv.Must(t, leader.Close())
	_, followers = elect(t, followers)
	for i, suffix := range suffixes {
		_ = testenv.Receive(t, devices[i].lost)
		n := followers[0]
		d, c := n.device("d"+suffix, n.over("mqtt"+suffix), persistent), n.stomp("stomp"+suffix)
		equal(t, "a session is present", d.connAck.SessionPresent(), true)
		equal(t, "the packet id", d.expect(sent...).MessageID(), packetIDs[i])
		d.subscribe("a/#", 1)
		d.expect(published{"a/1", "mqtt", 1, true})
		c.do("SUBSCRIBE", "", durable(suffix)...)
		c.receives("mqtt stomp", "redelivered:true")
	}
}
