package broker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
)

// Version is this release of Warren.
const Version = "0.1.0"

// What a Config's limits are when they are zero.
const (
	DefaultMaxMessageSize   = 16 << 20
	DefaultMaxConnections   = 65536
	DefaultHandshakeTimeout = 10 * time.Second
	DefaultDiskFreeLimit    = 64 << 20
)

// largestMessageSize is as far as MaxMessageSize goes, here as in RabbitMQ.
const largestMessageSize = 512 << 20

// Config says how to run a broker. Only DataDir is required.
type Config struct {
	// DataDir is created if need be, and locked while the broker runs.
	DataDir string
	// AdminCredentials is a folder with the files username and password. That account is reset to
	// them at every start. Without it a new data folder gets guest/guest, valid from loopback only.
	AdminCredentials string
	// AnonymousUser is the user that a client without credentials acts as, in every protocol but HTTP. It cannot be that account.
	AnonymousUser string
	// Logger defaults to slog's.
	Logger *slog.Logger

	// The listeners' addresses, as HOST:PORT. An empty one is off, and port 0 picks a free one.
	AMQP, HTTP, Metrics string
	// The listeners with TLS, which need TLSCert and TLSKey.
	AMQPS, HTTPS, MetricsTLS string
	// MQTT and STOMP over TCP, TLS, WebSocket, and WebSocket with TLS.
	MQTT, MQTTS, MQTTWS, MQTTWSS     string
	STOMP, STOMPS, STOMPWS, STOMPWSS string
	// Profile serves Go's profiles with no login, so it belongs on loopback.
	Profile string

	// Node names this broker. Peers lists it and the others of its cluster as NAME=HOST:PORT,…, and
	// PeerSecret is a file that is the same on all of them. Without Peers it runs alone.
	Node, Peers, PeerSecret string
	// PeerListen is where the peer port is opened, if not at this node's address in Peers.
	PeerListen string
	// JoinOnly keeps a node with an empty data folder from founding a cluster.
	JoinOnly bool
	// RecoverFrom, as NAME:NUMBER on every node, founds a new cluster from that node's data. It acts once for each number.
	RecoverFrom string

	// TLSCert and TLSKey are PEM files, which are read again when they change.
	TLSCert, TLSKey string
	// TLSClientCA is a PEM file of the authorities whose client certificates are accepted.
	TLSClientCA string
	// TLSRequireClientCert refuses TLS clients that have no certificate.
	TLSRequireClientCert bool

	// MaxMessageSize limits a message's body, in bytes.
	MaxMessageSize int64
	// MaxConnections limits the connections of all protocols together.
	MaxConnections int
	// HandshakeTimeout limits the time from connecting to being logged in.
	HandshakeTimeout time.Duration
	// MemoryLimit is the memory that the process may use, in bytes. It defaults to MemoryAvailable.
	MemoryLimit int64
	// DiskFreeLimit is the free disk, in bytes, below which publishers are blocked.
	DiskFreeLimit int64
}

// complete fills in the defaults, and refuses what cannot work.
func (c *Config) complete() error {
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.MaxMessageSize = cmp.Or(c.MaxMessageSize, DefaultMaxMessageSize)
	c.MaxConnections = cmp.Or(c.MaxConnections, DefaultMaxConnections)
	c.HandshakeTimeout = cmp.Or(c.HandshakeTimeout, DefaultHandshakeTimeout)
	c.DiskFreeLimit = cmp.Or(c.DiskFreeLimit, DefaultDiskFreeLimit)
	if c.MemoryLimit == 0 {
		c.MemoryLimit = MemoryAvailable()
	}
	switch {
	case c.DataDir == "":
		return errors.New("no data folder is given (--data-dir)")
	case c.Peers != "" && (c.Node == "" || c.PeerSecret == ""):
		return errors.New("--peers needs --node and --peer-secret")
	case c.Peers == "" && (c.PeerSecret != "" || c.PeerListen != ""):
		return errors.New("--peer-secret and --peer-listen need --peers")
	case c.Peers == "" && c.JoinOnly:
		return errors.New("--join-only needs --peers")
	case c.Peers == "" && c.RecoverFrom != "":
		return errors.New("--recover-from needs --peers; to run a cluster's data folder alone, use \"warren-broker recover\"")
	case c.MaxMessageSize > largestMessageSize:
		return fmt.Errorf("--max-message-size can be at most %d MiB", largestMessageSize>>20)
	case min(c.MaxMessageSize, int64(c.MaxConnections), int64(c.HandshakeTimeout), c.DiskFreeLimit, c.MemoryLimit) < 0:
		return errors.New("a limit or timeout is negative")
	}
	return nil
}

func (c *Config) nodeName() string {
	host, _ := os.Hostname() // the name is only for show
	return cmp.Or(c.Node, host)
}

func readCredentials(dir string) (engine.Credentials, error) {
	if dir == "" {
		return engine.Credentials{}, nil
	}
	read := func(name string) (string, error) {
		path := filepath.Join(dir, name)
		data, err := os.ReadFile(path)
		// Editors and echo add a line ending, and some a byte-order mark, that nobody means to be part of it.
		text := strings.TrimRight(strings.TrimPrefix(string(data), "\ufeff"), "\r\n")
		if err == nil && (text == "" || strings.ContainsAny(text, "\x00\r\n")) {
			err = fmt.Errorf("%s must hold one line of UTF-8 text", path)
		}
		return text, err
	}
	username, usernameErr := read("username")
	password, passwordErr := read("password")
	if err := cmp.Or(usernameErr, passwordErr); err != nil {
		return engine.Credentials{}, fmt.Errorf("reading --admin-credentials: %w", err)
	}
	return engine.Credentials{Username: username, Password: password}, nil
}
