package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"math"

	"github.com/dustin/go-humanize"

	"github.com/warrenmq/warren/broker"
)

const usage = `Usage:
  warren-broker [flags]                   run the broker
  warren-broker repair [--data-dir DIR]   save what is intact in a damaged data folder
  warren-broker recover [--data-dir DIR]  make the last survivor of a cluster a single node

An address is HOST:PORT, and an empty one is off. A size is written as 512KiB, 16MiB or 1GB.

`

var commands = map[string]func(string, io.Writer) error{"repair": broker.Repair, "recover": broker.Recover}

type options struct {
	broker.Config
	// command is repair or recover, if one of them is to run in place of the broker.
	command  func(dataDir string, report io.Writer) error
	version  bool
	logLevel slog.Level
	logJSON  bool
}

func (o *options) logger(out io.Writer) *slog.Logger {
	settings := &slog.HandlerOptions{Level: o.logLevel}
	if o.logJSON {
		return slog.New(slog.NewJSONHandler(out, settings))
	}
	return slog.New(slog.NewTextHandler(out, settings))
}

// parseFlags has reported any error that it gives.
func parseFlags(args []string, report io.Writer) (*options, error) {
	o := &options{}
	if len(args) > 0 && commands[args[0]] != nil {
		o.command, args = commands[args[0]], args[1:]
	}
	flags := flag.NewFlagSet("warren-broker", flag.ContinueOnError)
	flags.SetOutput(report)
	flags.Usage = func() {
		fmt.Fprint(report, usage)
		flags.PrintDefaults()
	}
	flags.StringVar(&o.DataDir, "data-dir", "warren-data", "the `folder` for topology and messages; locked while in use")
	flags.StringVar(&o.AdminCredentials, "admin-credentials", "",
		"a `folder` with the files username and password; without it a new data folder gets guest/guest, valid from loopback only")
	flags.StringVar(&o.AnonymousUser, "anonymous-user", "",
		"the `user` that clients without credentials act as, in every protocol but HTTP; anyone who reaches a port gets its permissions")
	flags.BoolVar(&o.version, "version", false, "print the version")
	o.addListenerFlags(flags)
	o.addClusterFlags(flags)
	o.addLimitFlags(flags)
	o.addLogFlags(flags)
	err := flags.Parse(args)
	if err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q; see warren-broker --help", flags.Arg(0))
		fmt.Fprintln(report, err)
	}
	return o, err
}

func (o *options) addListenerFlags(flags *flag.FlagSet) {
	flags.StringVar(&o.AMQP, "amqp", "127.0.0.1:5672", "the `address` for AMQP")
	flags.StringVar(&o.HTTP, "http", "127.0.0.1:15672", "the `address` for the management API")
	flags.StringVar(&o.Metrics, "metrics", "127.0.0.1:15692", "the `address` for /metrics, /healthz and /readyz")
	flags.StringVar(&o.AMQPS, "amqps", "", "the `address` for AMQP over TLS")
	flags.StringVar(&o.HTTPS, "https", "", "the `address` for the management API over TLS")
	flags.StringVar(&o.MetricsTLS, "metrics-tls", "", "the `address` for metrics over TLS")
	flags.StringVar(&o.MQTT, "mqtt", "127.0.0.1:1883", "the `address` for MQTT")
	flags.StringVar(&o.MQTTS, "mqtts", "", "the `address` for MQTT over TLS")
	flags.StringVar(&o.MQTTWS, "mqtt-ws", "", "the `address` for MQTT over WebSocket, at /ws")
	flags.StringVar(&o.MQTTWSS, "mqtt-wss", "", "the `address` for MQTT over WebSocket and TLS, at /ws")
	flags.StringVar(&o.STOMP, "stomp", "127.0.0.1:61613", "the `address` for STOMP")
	flags.StringVar(&o.STOMPS, "stomps", "", "the `address` for STOMP over TLS")
	flags.StringVar(&o.STOMPWS, "stomp-ws", "", "the `address` for STOMP over WebSocket, at /ws")
	flags.StringVar(&o.STOMPWSS, "stomp-wss", "", "the `address` for STOMP over WebSocket and TLS, at /ws")
	flags.StringVar(&o.Profile, "profile", "", "the `address` for Go's profiles under /debug/pprof/; it asks for no login")
	flags.StringVar(&o.TLSCert, "tls-cert", "", "the PEM `file` of the certificate chain; read again when it changes")
	flags.StringVar(&o.TLSKey, "tls-key", "", "the PEM `file` of the certificate's key")
	flags.StringVar(&o.TLSClientCA, "tls-client-ca", "", "a PEM `file` of the authorities for client certificates")
	flags.BoolVar(&o.TLSRequireClientCert, "tls-require-client-cert", false, "refuse TLS clients that have no certificate")
}

func (o *options) addClusterFlags(flags *flag.FlagSet) {
	flags.StringVar(&o.Node, "node", "", "this node's `name` in --peers")
	flags.StringVar(&o.Peers, "peers", "", "every node of the cluster, this one too, as `NAME=HOST:PORT,...`; without it the broker runs alone")
	flags.StringVar(&o.PeerSecret, "peer-secret", "", "a `file` with the secret by which the nodes know each other")
	flags.StringVar(&o.PeerListen, "peer-listen", "", "the `address` of the peer port (default this node's in --peers)")
	flags.BoolVar(&o.JoinOnly, "join-only", false, "never found a cluster on an empty data folder; for when --peers leaves out nodes that are still members")
	flags.StringVar(&o.RecoverFrom, "recover-from", "",
		"as `NAME:NUMBER` on every node, found a new cluster from that node's data; it acts once, and again only for a higher number")
}

func (o *options) addLimitFlags(flags *flag.FlagSet) {
	o.MaxMessageSize, o.DiskFreeLimit = broker.DefaultMaxMessageSize, broker.DefaultDiskFreeLimit
	flags.Var((*size)(&o.MaxMessageSize), "max-message-size", "the `size` of the largest message body")
	flags.Var((*size)(&o.MemoryLimit), "memory-limit", "the `size` of memory to stay within (default the container's or the machine's)")
	flags.Var((*size)(&o.DiskFreeLimit), "disk-free-limit", "the `size` of free disk below which publishers are blocked")
	flags.IntVar(&o.MaxConnections, "max-connections", broker.DefaultMaxConnections, "the most connections of all protocols together")
	flags.DurationVar(&o.HandshakeTimeout, "handshake-timeout", broker.DefaultHandshakeTimeout, "the time that a client has to log in")
}

func (o *options) addLogFlags(flags *flag.FlagSet) {
	flags.TextVar(&o.logLevel, "log-level", slog.LevelInfo, "the lowest `level` to log: debug, info, warn or error")
	flags.Func("log-format", "the `format` of logs: text (key=value pairs, the default) or json", func(format string) error {
		if o.logJSON = format == "json"; !o.logJSON && format != "text" {
			return errors.New("use text or json")
		}
		return nil
	})
}

// size is a flag for a number of bytes.
type size int64

func (s *size) String() string { return humanize.IBytes(uint64(*s)) }

func (s *size) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > math.MaxInt64 {
		return errors.New("write a size above zero, such as 512KiB, 16MiB or 1GB")
	}
	*s = size(n)
	return nil
}
