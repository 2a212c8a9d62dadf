package cluster

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestMQTTAndSTOMPClientsOfFollowersShareMessagesAcrossAFailover(t *testing.T) {
	t.Parallel()
	c := newBrokers(t, 3)
	for i := range c.configs {
		c.configs[i].MQTT, c.configs[i].STOMP = anyPort, anyPort
	}
	c.start(0, 1, 2)
	leader := c.settle()
	ch, err := c.dial(leader).Channel()
	testenv.Must(t, err)
	_, err = ch.QueueDeclare("readings", true, false, false, false, nil)
	testenv.Must(t, errors.Join(err, ch.QueueBind("readings", "sensor", "amq.topic", false, nil)))

	options := mqtt.NewClientOptions().AddBroker("tcp://" + c.running[(leader+1)%3].Addr("mqtt")).SetUsername("guest").SetPassword("guest")
	sensor := mqtt.NewClient(options)
	for _, step := range []func() mqtt.Token{sensor.Connect, func() mqtt.Token { return sensor.Publish("sensor", 1, false, "21 degrees") }} {
		if token := step(); !token.WaitTimeout(testenv.Timeout) || token.Error() != nil {
			t.Fatal("MQTT gave no acknowledgement:", token.Error())
		}
	}
	sensor.Disconnect(0)

	c.stop(leader)
	c.start(leader)
	reader, err := net.Dial("tcp", c.running[(c.settle()+1)%3].Addr("stomp"))
	testenv.Must(t, err)
	defer reader.Close()
	_, err = io.WriteString(reader, "CONNECT\naccept-version:1.2\nlogin:guest\npasscode:guest\n\n\x00"+
		"SUBSCRIBE\nid:1\ndestination:/amq/queue/readings\n\n\x00")
	testenv.Must(t, errors.Join(err, reader.SetDeadline(time.Now().Add(testenv.Timeout))))
	frames := bufio.NewReader(reader)
	for _, want := range []string{"CONNECTED", "21 degrees"} {
		if frame, err := frames.ReadString(0); !strings.Contains(frame, want) {
			t.Fatalf("STOMP gave %q, %v", frame, err)
		}
	}
}

func TestARelayedClientKeepsItsAddressAndCertificate(t *testing.T) {
	t.Parallel()
	c := newBrokers(t, 3)
	certificate := testenv.NewCertificate("billing") // the authority's, the broker's and the client's
	for i := range c.configs {
		config := &c.configs[i]
		config.AMQPS, config.TLSCert, config.TLSKey = anyPort, writeFile(t, string(certificate.CertPEM)), writeFile(t, string(certificate.KeyPEM))
		config.TLSClientCA = config.TLSCert
	}
	c.start(0, 1, 2)
	follower := (c.settle() + 1) % 3

	client := certificate.ClientConfig()
	client.Certificates = []tls.Certificate{certificate.TLS}
	secured, err := amqp.DialTLS("amqps://guest:guest@"+c.running[follower].Addr("amqps"), client)
	testenv.Must(t, err)
	defer secured.Close()
	plain := c.dial(follower)

	type view struct {
		Port     int    `json:"port"`
		PeerPort int    `json:"peer_port"`
		TLS      bool   `json:"ssl"`
		Subject  string `json:"peer_cert_subject"`
	}
	port := func(address net.Addr) int { return address.(*net.TCPAddr).Port }
	want := map[view]bool{
		{port(secured.RemoteAddr()), port(secured.LocalAddr()), true, "CN=billing"}: true,
		{port(plain.RemoteAddr()), port(plain.LocalAddr()), false, ""}:              true,
	}
	var got []view
	if fetch(c.api(follower)+"/api/connections", &got); len(got) != 2 || !want[got[0]] || !want[got[1]] {
		t.Errorf("the leader sees %+v, want %+v", got, want)
	}
}
