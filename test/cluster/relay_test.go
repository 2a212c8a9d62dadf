package cluster

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"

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
