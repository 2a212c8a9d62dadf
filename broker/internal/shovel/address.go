package shovel

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp091"
)

const (
	// defaultHeartbeat is short, since the other broker holds back what a lost connection had until it misses heartbeats.
	defaultHeartbeat      = 5 * time.Second
	defaultConnectTimeout = 10 * time.Second
)

// Address is one URI of an end. No error about it quotes the URI, since that may hold a password.
type Address struct {
	// host is HOST:PORT, or empty for this broker.
	host    string
	login   amqp091.Login
	timeout time.Duration

	secure, unverified                    bool
	serverName, caFile, certFile, keyFile string
}

// IsLocal reports whether the address is a vhost of this broker.
func (a Address) IsLocal() bool { return a.host == "" }

// Vhost gives the vhost that the address leads to.
func (a Address) Vhost() string { return a.login.Vhost }

// String gives the URI with nothing but where it leads.
func (a Address) String() string {
	uri := "amqp://" + a.host
	if a.secure {
		uri = "amqps://" + a.host
	}
	if a.Vhost() == engine.DefaultVhost {
		return uri
	}
	return uri + "/" + url.PathEscape(a.Vhost())
}

func (a Address) isSamePlace(b Address) bool { return a.host == b.host && a.Vhost() == b.Vhost() }

func parseAddress(uri string) (a Address, err error) {
	rest, plain := strings.CutPrefix(uri, "amqp://")
	if !plain {
		if rest, a.secure = strings.CutPrefix(uri, "amqps://"); !a.secure {
			return a, errors.New("it must start with amqp:// or amqps://")
		}
	}
	// With such a character in a password, a part of that would be taken for the host or the vhost, and be shown.
	if end := strings.IndexAny(rest, "/?#"); end >= 0 && strings.ContainsAny(rest[end:], "@#") {
		return a, errors.New("write /, ?, # and @ in a password or a vhost as %2F, %3F, %23 and %40")
	}
	u, err := url.Parse(uri)
	if err != nil {
		return a, errors.New("it is malformed; check its port, and that each % starts an escape")
	}
	_, path, _ := strings.Cut(rest, "/")
	if path, _, _ = strings.Cut(path, "?"); u.Path != "" && strings.Contains(path, "/") {
		return a, errors.New("write / in a vhost as %2F")
	}
	a.login = amqp091.Login{Username: "guest", Password: "guest", Vhost: cmp.Or(strings.TrimPrefix(u.Path, "/"), engine.DefaultVhost), Heartbeat: defaultHeartbeat}
	if err := catalog.CheckName("vhost", a.Vhost()); err != nil {
		return a, err
	}
	if u.Host == "" {
		if a.secure || u.User != nil || u.RawQuery != "" {
			return a, errors.New("with no host it leads to this broker, as the user who makes the shovel, and so takes no user, TLS or parameters")
		}
		return a, nil
	}
	if u.User != nil {
		a.login.Username = u.User.Username()
		a.login.Password, _ = u.User.Password()
	}
	port := cmp.Or(u.Port(), "5672")
	if a.secure {
		port = cmp.Or(u.Port(), "5671")
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 || u.Hostname() == "" {
		return a, errors.New("it needs a host, and a port from 1 to 65535")
	}
	a.serverName, a.timeout = strings.ToLower(u.Hostname()), defaultConnectTimeout
	a.host = net.JoinHostPort(a.serverName, strconv.FormatUint(number, 10))
	return a, a.readParameters(u.RawQuery)
}

func (a *Address) readParameters(query string) error {
	parameters, err := url.ParseQuery(query)
	if err != nil {
		return errors.New("the parameters after its ? are malformed")
	}
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		if err := a.readParameter(name, parameters.Get(name)); err != nil {
			return fmt.Errorf("its parameter %.40q %w", name, err)
		}
	}
	if (a.certFile == "") != (a.keyFile == "") {
		return errors.New("its parameters certfile and keyfile need each other")
	} else if a.login.External && a.certFile == "" {
		return errors.New("its auth_mechanism external needs certfile and keyfile")
	}
	return nil
}

func (a *Address) readParameter(name, value string) (err error) {
	switch name {
	case "heartbeat":
		a.login.Heartbeat, err = parseDuration(value, time.Second, 600)
		return err
	case "connection_timeout":
		a.timeout, err = parseDuration(value, time.Millisecond, 600_000)
		return err
	case "auth_mechanism":
		if a.login.External = strings.EqualFold(value, "external"); !a.login.External && !strings.EqualFold(value, "plain") {
			return errors.New("must be plain or external")
		}
		return nil
	case "verify":
		if a.unverified = value == "verify_none"; !a.unverified && value != "verify_peer" {
			return errors.New("must be verify_peer or verify_none")
		}
	case "server_name_indication":
		a.serverName = value
	case "cacertfile":
		a.caFile = value
	case "certfile":
		a.certFile = value
	case "keyfile":
		a.keyFile = value
	default:
		return errors.New("is not supported")
	}
	if !a.secure {
		return errors.New("needs amqps://")
	}
	return nil
}

func parseDuration(text string, unit time.Duration, most uint64) (time.Duration, error) {
	n, err := strconv.ParseUint(text, 10, 32)
	if err != nil || n == 0 || n > most {
		return 0, fmt.Errorf("must be a whole number from 1 to %d", most)
	}
	return time.Duration(n) * unit, nil
}

// tlsConfig reads the files anew, so that a renewed certificate is used. authorities is PEM text, or empty.
func (a Address) tlsConfig(authorities string) (*tls.Config, error) {
	config := &tls.Config{ServerName: a.serverName, InsecureSkipVerify: a.unverified, MinVersion: tls.VersionTLS12}
	if a.caFile != "" {
		text, err := os.ReadFile(a.caFile)
		if err != nil {
			return nil, fmt.Errorf("reading cacertfile: %w", err)
		}
		authorities += "\n" + string(text)
	}
	if authorities != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(authorities)) {
			return nil, errors.New("cacertfile holds no certificate")
		}
	}
	if a.certFile != "" {
		certificate, err := tls.LoadX509KeyPair(a.certFile, a.keyFile)
		if err != nil {
			return nil, fmt.Errorf("reading certfile and keyfile: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}
