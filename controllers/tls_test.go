package controllers_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"strings"
	"testing"
	"time"
)

// certificate is self-signed, in PEM.
type certificate struct{ crt, key string }

func newCertificate(names ...string) certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{DNSNames: names, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return certificate{
		crt: encode("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))),
		key: encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))),
	}
}

func (c certificate) server() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair([]byte(c.crt), []byte(c.key)))}}
}

func TestExternalBrokerIsReachedOverTLSOnlyIfItIsTrusted(t *testing.T) {
	t.Parallel()
	w := newNamespace(t, shared)
	server, client := newCertificate(), newCertificate()
	config := server.server()
	config.ClientAuth = tls.RequireAnyClientCert
	address := []string{
		"uri", "amqps://guest:guest@" + newProxy(t, w.amqp, config).address, "managementUri", "https://" + newProxy(t, w.http, config).address,
		"tls.crt", client.crt, "tls.key", client.key,
	}
	w.secret("external", append(address, "ca.crt", newCertificate().crt)...)
	w.create("Broker", "broker", "external: {secretName: external}").is("WaitingForBroker", "certificate")

	w.secret("external", append(address, "ca.crt", server.crt)...)
	w.create("Queue", "q", "").ready()
	w.create("User", "app", "").ready()
	secret := w.readSecret("app-user-credentials")
	w.expect("an amqps uri", true, strings.HasPrefix(secret["uri"], "amqps://"))
	w.expect("CA", server.crt, secret["ca.crt"])
}
