package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// RabbitMQVersion is the release that Warren is compared with.
const RabbitMQVersion = "4.2.5"

// RabbitMQ launches RabbitMQ with its default settings and the management plugin.
type RabbitMQ struct{ prefix string }

// InstallRabbitMQ gets RabbitMQ from conda-forge into the user's cache folder, unless it is there.
func InstallRabbitMQ(ctx context.Context) (RabbitMQ, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return RabbitMQ{}, err
	}
	r := RabbitMQ{filepath.Join(cache, "rabbitmq-"+RabbitMQVersion)}
	if _, err := os.Stat(r.script()); err == nil {
		return r, nil
	}
	out, err := exec.CommandContext(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", r.prefix,
		"--channel", "conda-forge", "rabbitmq-server="+RabbitMQVersion).CombinedOutput()
	if err != nil {
		return r, fmt.Errorf("installing RabbitMQ with micromamba (-brokers warren does without): %w\n%s", err, out)
	}
	return r, nil
}

// Name is "rabbitmq".
func (RabbitMQ) Name() string { return "rabbitmq" }

func (r RabbitMQ) script() string {
	return filepath.Join(r.prefix, "lib/rabbitmq/sbin/rabbitmq-server")
}

// booted waits for the plugins and the TLS listener, which start after the first listener has opened.
func (RabbitMQ) booted(s *Server) error {
	if !strings.Contains(s.Log(), "completed with") {
		return errors.New("its log does not say that the start completed")
	}
	return nil
}

func (r RabbitMQ) launch(s *Server) error {
	port := func(listener string) string { return strings.TrimPrefix(s.Addr(listener), "127.0.0.1:") }
	settings := []string{
		"listeners.tcp.default = " + s.Addr("amqp"),
		"management.tcp.ip = 127.0.0.1",
		"management.tcp.port = " + port("http"),
		"distribution.listener.interface = 127.0.0.1",
		"log.file = false",
		"log.console = true",
		"log.console.level = warning",
	}
	if s.Options.TLS {
		settings = append(settings, "listeners.ssl.default = "+s.Addr("amqps"), "ssl_options.verify = verify_none",
			"ssl_options.certfile = "+s.path(certFile), "ssl_options.keyfile = "+s.path(keyFile))
	}
	enabled := "rabbitmq_management" + s.Options.Plugins
	if protocol := s.Options.Protocol; protocol != "" {
		enabled += ",rabbitmq_" + protocol
		settings = append(settings, protocol+".listeners.tcp.default = "+s.Addr(protocol))
	}
	if s.Options.Protocol == "mqtt" {
		settings = append(settings, "mqtt.mailbox_soft_limit = 0") // It would otherwise drop QoS 0 messages in a burst.
	}
	config, plugins, bin := s.path("rabbitmq.conf"), s.path("plugins"), filepath.Join(r.prefix, "bin")
	env := []string{
		"PATH=" + bin + string(filepath.ListSeparator) + os.Getenv("PATH"),
		"HOME=" + s.dir,
		"LANG=C.UTF-8",
		"ERL_EPMD_ADDRESS=127.0.0.1",
		"ERL_EPMD_PORT=" + port("epmd"),
		"RABBITMQ_DIST_PORT=" + port("distribution"),
		"RABBITMQ_NODENAME=bench@localhost",
		"RABBITMQ_CONFIG_FILE=" + config,
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + plugins,
		"RABBITMQ_MNESIA_BASE=" + s.path(dataDir),
		"RABBITMQ_LOG_BASE=" + s.dir,
		"RUNNING_UNDER_SYSTEMD=true", // The script then becomes the Erlang VM, whose usage we read.
	}
	if err := errors.Join(
		os.WriteFile(config, []byte(strings.Join(settings, "\n")+"\n"), 0o600),
		os.WriteFile(plugins, []byte("["+enabled+"].\n"), 0o600),
	); err != nil {
		return err
	}
	// Erlang would otherwise start its port mapper as a daemon, which outlives the benchmark.
	if err := s.spawn(env, filepath.Join(bin, "epmd")); err != nil {
		return err
	}
	return s.spawn(env, r.script())
}
