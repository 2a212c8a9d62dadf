package server

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// NATS launches nats-server with its default settings and JetStream.
type NATS struct{ binary string }

// FindNATS looks for nats-server on the PATH.
func FindNATS() (NATS, error) {
	binary, err := exec.LookPath("nats-server")
	if err != nil {
		return NATS{}, fmt.Errorf("install the package nats-server, or leave nats out of -brokers: %w", err)
	}
	return NATS{binary}, nil
}

// Name is "nats".
func (NATS) Name() string { return "nats" }

func (NATS) ping(s *Server) error {
	socket, err := s.Dial()
	if err != nil {
		return err
	}
	return socket.Close()
}

// greeting is a line that comes in the clear, even before TLS.
func (NATS) greeting(socket net.Conn) error {
	_, err := bufio.NewReader(socket).ReadString('\n')
	return err
}

func (NATS) booted(s *Server) error {
	if s.Options.Nodes > 0 && !strings.Contains(s.wholeLog(), "Self is new JetStream cluster metadata leader") {
		return errors.New("JetStream has no leader")
	}
	return nil
}

func (n NATS) launch(s *Server) error {
	for node := range s.nodes() {
		name := strconv.Itoa(node)
		config := fmt.Sprintf("server_name: node%d\njetstream { store_dir: %q }\n", node, filepath.Join(s.path(dataDir), name))
		if config += "listen: " + s.addrOn(node, s.listener()) + "\n"; s.Options.TLS {
			config += fmt.Sprintf("tls { cert_file: %q, key_file: %q }\n", s.path(certFile), s.path(keyFile))
		}
		if s.Options.Nodes > 0 {
			var routes []string
			for peer := range s.nodes() {
				routes = append(routes, strconv.Quote("nats://"+s.addrOn(peer, "peer")))
			}
			config += fmt.Sprintf("cluster { name: bench, listen: %q, routes: [%s] }\n", s.addrOn(node, "peer"), strings.Join(routes, ", "))
		}
		if err := os.WriteFile(s.path(name+".conf"), []byte(config), 0o600); err != nil {
			return err
		}
		if err := s.spawn(nil, n.binary, "--config", s.path(name+".conf")); err != nil {
			return err
		}
	}
	return nil
}
