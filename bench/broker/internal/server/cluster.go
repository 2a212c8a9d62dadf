package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"
)

func (s *Server) clusterArgs(node int) []string {
	var peers []string
	for peer := range s.nodes() {
		peers = append(peers, fmt.Sprint(peer, "=", s.addrOn(peer, "peer")))
	}
	return []string{"--node", strconv.Itoa(node), "--peers", strings.Join(peers, ","), "--peer-secret", s.path(secretFile)}
}

// findLeader fails unless every node of a cluster is ready. It points clients to the node that Options ask for.
func (s *Server) findLeader() error {
	for node := range s.Options.Nodes {
		response, err := http.Get("http://" + s.addrOn(node, "metrics") + "/cluster")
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
	if s.node = s.leader; s.Options.ViaFollower {
		s.node = (s.leader + 1) % s.nodes()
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
	if err := s.launcher.(Warren).launchNode(s, s.leader); err != nil {
		return err
	}
	s.processes[s.leader], s.processes = s.broker(), s.processes[:s.nodes()]
	return s.poll(time.Now(), s.findLeader)
}
