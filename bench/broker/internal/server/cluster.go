package server

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/warrenmq/warren/bench/internal/process"
)

const secretFile = "peer-secret"

// member is one node of a cluster, at the same index as its process.
type member struct {
	addresses map[string]string
	command   []string
}

func (w Warren) launchCluster(s *Server) error {
	if s.members == nil {
		if err := w.planCluster(s); err != nil {
			return err
		}
	}
	for _, m := range s.members {
		if err := s.spawn(nil, m.command...); err != nil {
			return err
		}
	}
	return nil
}

func (w Warren) planCluster(s *Server) error {
	listeners := append(slices.Clone(w.listeners), "peer")
	var names, peers []string
	for node := range s.Options.Nodes {
		for _, listener := range listeners {
			names = append(names, fmt.Sprint(node, listener))
		}
	}
	free, err := process.FreeAddresses(names...)
	if err != nil {
		return err
	}
	for node := range s.Options.Nodes {
		peers = append(peers, fmt.Sprint(node, "=", free[fmt.Sprint(node, "peer")]))
	}
	for node := range s.Options.Nodes {
		name := strconv.Itoa(node)
		m := member{addresses: map[string]string{}}
		for _, listener := range w.listeners {
			m.addresses[listener] = free[name+listener]
		}
		m.command = w.command(s.Options, m.addresses, "--data-dir", s.path(dataDir+"/"+name),
			"--node", name, "--peers", strings.Join(peers, ","), "--peer-secret", s.path(secretFile))
		s.members = append(s.members, m)
	}
	s.addresses = s.members[0].addresses
	return os.WriteFile(s.path(secretFile), []byte(rand.Text()), 0o600)
}

// findLeader fails unless every member is ready. It points clients to the node that Options ask for.
func (s *Server) findLeader() error {
	for _, m := range s.members {
		response, err := http.Get("http://" + m.addresses["metrics"] + "/cluster")
		if err != nil {
			return err
		}
		var status struct{ Leader, Problem string }
		if err := errors.Join(json.NewDecoder(response.Body).Decode(&status), response.Body.Close()); err != nil {
			return err
		} else if status.Problem != "" {
			return errors.New(status.Problem)
		}
		if s.leader, err = strconv.Atoi(status.Leader); err != nil {
			return err
		}
	}
	if s.addresses = s.members[s.leader].addresses; s.Options.ViaFollower {
		s.addresses = s.members[(s.leader+1)%len(s.members)].addresses
	}
	return nil
}

// SignalLeader does not wait for the leader of a cluster to end.
func (s *Server) SignalLeader(signal syscall.Signal) error {
	return syscall.Kill(s.processes[s.leader].PID, signal)
}

// RestoreLeader starts anew the node that was signalled, and waits until all are ready.
func (s *Server) RestoreLeader() error {
	s.processes[s.leader].Stop(syscall.SIGKILL)
	if err := s.spawn(nil, s.members[s.leader].command...); err != nil {
		return err
	}
	s.processes[s.leader], s.processes = s.broker(), s.processes[:len(s.members)]
	return s.poll(time.Now(), s.findLeader)
}
