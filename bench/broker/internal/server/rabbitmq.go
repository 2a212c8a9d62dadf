package server

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// RabbitMQVersion is the release that Warren is compared with.
const RabbitMQVersion = "4.2.5"

// RabbitMQ launches RabbitMQ with its default settings and the management plugin.
type RabbitMQ struct {
	speaksAMQP
	prefix string
}

// InstallRabbitMQ gets RabbitMQ from conda-forge into the user's cache folder, unless it is there.
func InstallRabbitMQ(ctx context.Context) (RabbitMQ, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return RabbitMQ{}, err
	}
	r := RabbitMQ{prefix: filepath.Join(cache, "rabbitmq-"+RabbitMQVersion)}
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

// booted waits for the plugins and the TLS listener, which start after the first listener has opened, and for the cluster to form.
func (RabbitMQ) booted(s *Server) error {
	if strings.Count(s.wholeLog(), "completed with") < s.nodes() {
		return errors.New("its log does not say that the start completed")
	} else if s.Options.Nodes == 0 {
		return nil
	}
	response, err := http.Get("http://" + User + ":" + Password + "@" + s.Addr("http") + "/api/nodes")
	if err != nil {
		return err
	}
	var members []struct{}
	if err := errors.Join(json.NewDecoder(response.Body).Decode(&members), response.Body.Close()); err != nil || len(members) == s.nodes() {
		return err
	}
	return fmt.Errorf("its cluster has %d nodes", len(members))
}

func portOf(address string) string { return strings.TrimPrefix(address, "127.0.0.1:") }

func rabbitNode(node int) string { return fmt.Sprintf("bench%d@localhost", node) }

func (r RabbitMQ) launch(s *Server) error {
	enabled, bin := "rabbitmq_management"+s.Options.Plugins, filepath.Join(r.prefix, "bin")
	if s.Options.Protocol != "" {
		enabled += ",rabbitmq_" + s.Options.Protocol
	}
	env := []string{
		"PATH=" + bin + string(filepath.ListSeparator) + os.Getenv("PATH"),
		"HOME=" + s.dir,
		"LANG=C.UTF-8",
		"ERL_EPMD_ADDRESS=127.0.0.1",
		"ERL_EPMD_PORT=" + portOf(s.addrOn(0, "epmd")),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + s.path("plugins"),
		"RABBITMQ_MNESIA_BASE=" + s.path(dataDir),
		"RABBITMQ_LOG_BASE=" + s.dir,
		"RUNNING_UNDER_SYSTEMD=true", // The script then becomes the Erlang VM, whose usage we read.
	}
	err := errors.Join(
		os.WriteFile(s.path("plugins"), []byte("["+enabled+"].\n"), 0o600),
		os.WriteFile(s.path(".erlang.cookie"), []byte(rand.Text()), 0o600),
		// Erlang would otherwise start its port mapper as a daemon, which outlives the benchmark.
		s.spawn(env, filepath.Join(bin, "epmd")),
	)
	for node := 0; node < s.nodes() && err == nil; node++ {
		config := s.path(strconv.Itoa(node) + ".conf")
		if err = os.WriteFile(config, []byte(strings.Join(rabbitSettings(s, node), "\n")+"\n"), 0o600); err == nil {
			own := []string{"RABBITMQ_CONFIG_FILE=" + config, "RABBITMQ_NODENAME=" + rabbitNode(node), "RABBITMQ_DIST_PORT=" + portOf(s.addrOn(node, "peer"))}
			err = s.spawn(append(own, env...), r.script())
		}
	}
	return err
}

func rabbitSettings(s *Server, node int) []string {
	settings := []string{
		"listeners.tcp.default = " + s.addrOn(node, "amqp"),
		"management.tcp.ip = 127.0.0.1",
		"management.tcp.port = " + portOf(s.addrOn(node, "http")),
		"distribution.listener.interface = 127.0.0.1",
		"log.file = false",
		"log.console = true",
		"log.console.level = warning",
	}
	if s.Options.TLS {
		settings = append(settings, "listeners.ssl.default = "+s.addrOn(node, "amqps"), "ssl_options.verify = verify_none",
			"ssl_options.certfile = "+s.path(certFile), "ssl_options.keyfile = "+s.path(keyFile))
	}
	if protocol := s.Options.Protocol; protocol != "" {
		settings = append(settings, protocol+".listeners.tcp.default = "+s.addrOn(node, protocol))
	}
	if s.Options.Protocol == "mqtt" {
		settings = append(settings, "mqtt.mailbox_soft_limit = 0") // It would otherwise drop QoS 0 messages in a burst.
	}
	for peer := range s.Options.Nodes {
		settings = append(settings, fmt.Sprintf("cluster_formation.classic_config.nodes.%d = %s", peer+1, rabbitNode(peer)))
	}
	return settings
}
