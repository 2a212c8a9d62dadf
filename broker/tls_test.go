package broker_test

import (
	"crypto/tls"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

// authority issues certificates, and keeps a broker's TLS files.
type authority struct {
	t    *testing.T
	root testenv.Certificate
	dir  string
}

func newAuthority(t *testing.T) *authority {
	a := &authority{t: t, root: testenv.NewCertificate("root"), dir: t.TempDir()}
	a.write("ca.crt", a.root.CertPEM)
	a.install("first")
	return a
}

func (a *authority) issue(name string) tls.Certificate { return a.root.Issue(name).TLS }

func (a *authority) write(file string, content []byte) {
	testenv.Must(a.t, os.WriteFile(filepath.Join(a.dir, file), content, 0o600))
}

func (a *authority) install(name string) {
	testenv.Must(a.t, a.root.Issue(name).Write(filepath.Join(a.dir, "tls.crt"), filepath.Join(a.dir, "tls.key")))
}

func (a *authority) configure(c *broker.Config) {
	c.AMQPS, c.HTTPS, c.MetricsTLS = brokertest.AnyPort, brokertest.AnyPort, brokertest.AnyPort
	c.TLSCert, c.TLSKey, c.TLSClientCA = filepath.Join(a.dir, "tls.crt"), filepath.Join(a.dir, "tls.key"), filepath.Join(a.dir, "ca.crt")
}

// client shows its certificate, if it has one, whether or not the broker asks for that authority.
func (a *authority) client(own tls.Certificate) *tls.Config {
	config := a.root.ClientConfig()
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own, nil }
	return config
}

func dialTLS(b *brokertest.Broker, config *tls.Config, login amqp.Authentication) (*amqp.Connection, error) {
	return amqp.DialConfig("amqps://"+b.Addr("amqps"), amqp.Config{TLSClientConfig: config, SASL: []amqp.Authentication{login}})
}

var guestLogin = &amqp.PlainAuth{Username: "guest", Password: "guest"}

func TestEveryTLSListenerTakesANewCertificateWithoutARestart(t *testing.T) {
	ca := newAuthority(t)
	b := brokertest.Start(t, ca.configure)
	config := ca.client(tls.Certificate{})
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	expect := func(want string) {
		t.Helper()
		conn, err := dialTLS(b, config, guestLogin)
		testenv.Must(t, err)
		defer conn.Close()
		states := []tls.ConnectionState{conn.ConnectionState()}
		for _, target := range []string{"guest:guest@" + b.Addr("https") + "/api/overview", b.Addr("metrics-tls") + "/metrics"} {
			response, err := client.Get("https://" + target)
			testenv.Must(t, err)
			if testenv.Must(t, response.Body.Close()); response.StatusCode != http.StatusOK {
				t.Errorf("%s gave %s", target, response.Status)
			}
			states = append(states, *response.TLS)
		}
		for _, state := range states {
			if got := state.PeerCertificates[0].Subject.CommonName; got != want {
				t.Errorf("the certificate is %q, want %q", got, want)
			}
		}
	}
	expect("first")
	open, err := dialTLS(b, config, guestLogin)
	testenv.Must(t, err)
	defer open.Close()

	ca.write("tls.crt", ca.root.Issue("without its key").CertPEM)
	expect("first")
	ca.install("second")
	expect("second")
	if _, err := open.Channel(); err != nil {
		t.Errorf("the connection from before has ended: %v", err)
	}
	for within, want := range map[string]int{"1/weeks": http.StatusOK, "2/weeks": http.StatusServiceUnavailable} {
		if status, reply := b.API().Call(http.MethodGet, "/health/checks/certificate-expiration/"+within, ""); status != want {
			t.Errorf("expiry within %s gave %d %s", within, status, reply)
		}
	}

	expired := ca.root.IssueUntil(time.Now().Add(-time.Minute), "third")
	ca.write("tls.crt", expired.CertPEM)
	ca.write("tls.key", expired.KeyPEM)
	testenv.Eventually(t, "the expiry is a problem", func() bool {
		_, problems := b.API().Call(http.MethodGet, "/warren/problems", "")
		return strings.Contains(problems, "certificate has expired")
	})
}

func TestExternalLogsInTheSubjectOfAVerifiedCertificate(t *testing.T) {
	ca := newAuthority(t)
	b := brokertest.Start(t, ca.configure)
	b.API().AddUser("CN=shop", "", "/")
	conn, err := dialTLS(b, ca.client(ca.issue("shop")), &amqp.ExternalAuth{})
	testenv.Must(t, err)
	defer conn.Close()
	const want = `[{"auth_mechanism":"EXTERNAL","peer_cert_subject":"CN=shop","ssl":true,"user":"CN=shop"}]`
	if got := b.API().Do(http.MethodGet, "/connections?columns=user,ssl,auth_mechanism,peer_cert_subject", ""); got != want {
		t.Errorf("the connections are %s", got)
	}
	for name, certificate := range map[string]tls.Certificate{
		"no certificate": {}, "an unknown subject": ca.issue("stranger"), "another authority": newAuthority(t).issue("shop"),
	} {
		if _, err := dialTLS(b, ca.client(certificate), &amqp.ExternalAuth{}); err == nil {
			t.Errorf("%s was let in", name)
		}
	}
}

func TestClientCertificatesCanBeRequired(t *testing.T) {
	ca := newAuthority(t)
	b := brokertest.Start(t, ca.configure, func(c *broker.Config) { c.TLSRequireClientCert = true })
	if _, err := dialTLS(b, ca.client(tls.Certificate{}), guestLogin); err == nil {
		t.Error("a client with no certificate was let in")
	}
	conn, err := dialTLS(b, ca.client(ca.issue("anyone")), guestLogin)
	testenv.Must(t, err)
	testenv.Must(t, conn.Close())
}

func TestUnusableTLSSettingsStopTheStart(t *testing.T) {
	ca := newAuthority(t)
	for want, spoil := range map[string]func(*broker.Config){
		"needs --tls-cert and --tls-key": func(c *broker.Config) { c.TLSCert, c.TLSKey, c.TLSClientCA = "", "", "" },
		"needs both":                     func(c *broker.Config) { c.TLSKey = "" },
		"needs --tls-client-ca":          func(c *broker.Config) { c.TLSClientCA, c.TLSRequireClientCert = "", true },
		"holds no PEM certificate":       func(c *broker.Config) { c.TLSClientCA = c.TLSKey },
		"no such file":                   func(c *broker.Config) { c.TLSKey += ".missing" },
	} {
		config := broker.Config{DataDir: t.TempDir()}
		ca.configure(&config)
		spoil(&config)
		if _, err := broker.Open(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
