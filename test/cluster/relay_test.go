package cluster

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"
	amqp "github.com/rabbitmq/amqp091-go"
)

// selfSigned serves as the authority, the broker's certificate and a client's.
func selfSigned(t *testing.T) (certificate, key string) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "billing"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

func TestMQTTAndSTOMPClientsOfFollowersShareMessagesAcrossAFailover(t *testing.T) {
	t.Parallel()
	c := newBrokers(t, 3)
	for i := range c.configs {
		c.configs[i].MQTT, c.configs[i].STOMP = anyPort, anyPort
	}
	c.start(0, 1, 2)
	leader := c.settle()
	ch, err := c.dial(leader).Channel()
	must(t, err)
	_, err = ch.QueueDeclare("readings", true, false, false, false, nil)
	must(t, errors.Join(err, ch.QueueBind("readings", "sensor", "amq.topic", false, nil)))

	options := mqtt.NewClientOptions().AddBroker("tcp://" + c.running[(leader+1)%3].Addr("mqtt")).SetUsername("guest").SetPassword("guest")
	sensor := mqtt.NewClient(options)
	for _, step := range []func() mqtt.Token{sensor.Connect, func() mqtt.Token { return sensor.Publish("sensor", 1, false, "21 degrees") }} {
		if token := step(); !token.WaitTimeout(patience) || token.Error() != nil {
			t.Fatal("MQTT gave no acknowledgement:", token.Error())
		}
	}
	sensor.Disconnect(0)

	c.stop(leader)
	c.start(leader)
	reader, err := net.Dial("tcp", c.running[(c.settle()+1)%3].Addr("stomp"))
	must(t, err)
	defer reader.Close()
	_, err = io.WriteString(reader, "CONNECT\naccept-version:1.2\nlogin:guest\npasscode:guest\n\n\x00"+
		"SUBSCRIBE\nid:1\ndestination:/amq/queue/readings\n\n\x00")
	must(t, errors.Join(err, reader.SetDeadline(time.Now().Add(patience))))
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
	certificate, key := selfSigned(t)
	for i := range c.configs {
		config := &c.configs[i]
		config.AMQPS, config.TLSCert, config.TLSKey = anyPort, writeFile(t, certificate), writeFile(t, key)
		config.TLSClientCA = config.TLSCert
	}
	c.start(0, 1, 2)
	follower := (c.settle() + 1) % 3

	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	must(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)
	secured, err := amqp.DialTLS("amqps://guest:guest@"+c.running[follower].Addr("amqps"), &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}})
	must(t, err)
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
