package cluster

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/warrenmq/warren/broker/internal/cluster/peer"
	"github.com/warrenmq/warren/broker/internal/store"
)

// withVolume opens a data folder and reads its state. A state that is damaged has only its Data set.
func withVolume(dir string, options store.Options, use func(*store.Volume, state) error) error {
	volume, err := store.OpenVolume(dir, options)
	if err != nil {
		return err
	}
	s, err := readState(volume)
	if isDataLoss(err) {
		s, err = state{Data: peer.DataDamaged}, nil
	}
	if err == nil {
		err = use(volume, s)
	}
	return errors.Join(err, volume.Close())
}

// PrepareAlone readies a data folder for a node that runs alone.
func PrepareAlone(dir string, options store.Options) error {
	return withVolume(dir, options, func(volume *store.Volume, s state) error {
		err := s.checkAlone(dir)
		if err == nil {
			_, err = finishDetach(volume, s)
		}
		return err
	})
}

// checkAlone refuses a data folder whose history other nodes share, since writing to it without
// them would split that history in two.
func (s state) checkAlone(dir string) error {
	if s.Data == "" || s.Data == peer.DataStandalone || len(s.Members) == 1 && s.isOnlyVoter() {
		return nil
	}
	return fmt.Errorf("the data folder %s belongs to a cluster%s: run it with --node, --peers and --peer-secret or, "+
		"if the other nodes are gone for good, run \"warren-broker recover\" first", dir, s.describeMembers())
}

func (s state) describeMembers() string {
	if len(s.Members) == 0 {
		return ""
	}
	names := make([]string, len(s.Members))
	for i, m := range s.Members {
		names[i] = m.Name
	}
	return " of " + strings.Join(names, ", ")
}

// Recover turns a member's data folder into a single node's, with all that its log holds. It
// reports what it did.
func Recover(dir string, options store.Options, report io.Writer) error {
	return withVolume(dir, options, func(volume *store.Volume, s state) error {
		if used, err := volume.HasData(); err != nil {
			return err
		} else if !used {
			return fmt.Errorf("the data folder %s holds no data of Warren's", dir)
		}
		outcome := "is a single node's data folder already."
		if s.Data != peer.DataStandalone {
			outcome = fmt.Sprintf("has left its cluster%s, and is a single node's data folder. "+
				"Empty the data folders of the other nodes before they start again.", s.describeMembers())
			s = state{Data: peer.DataStandalone, Recovery: s.Recovery, DistrustDeliveries: true}
			if err := volume.Detach(s.encode()); err != nil {
				return err
			}
		}
		if _, err := fmt.Fprintln(report, dir, outcome); err != nil {
			return err
		}
		_, err := finishDetach(volume, s)
		return err
	})
}

// finishDetach flags the messages of a folder that has left its cluster, since the other nodes may have sent some
// that its log knows nothing of. That writes to the log, which a member must not. So the state that leaves the
// cluster says that it is still to be done, and whoever opens the folder next does it.
func finishDetach(volume *store.Volume, s state) (state, error) {
	if !s.DistrustDeliveries {
		return s, nil
	}
	if err := volume.DistrustDeliveries(); err != nil {
		return s, err
	}
	s.DistrustDeliveries = false
	return s, volume.WriteMember(s.encode())
}

// Repair is the store's, for a folder that no other node shares. A repair rewrites history, so the
// folder of a cluster's only member leaves that cluster.
func Repair(dir string, report io.Writer) error {
	var options store.Options
	if err := withVolume(dir, options, func(_ *store.Volume, s state) error { return s.checkAlone(dir) }); err != nil {
		return err
	}
	if err := store.Repair(dir, options, report); err != nil {
		return err
	}
	return withVolume(dir, options, func(volume *store.Volume, s state) error {
		if s.Data != peer.DataMember {
			return nil
		}
		return volume.Detach(state{Data: peer.DataStandalone, Recovery: s.Recovery, DistrustDeliveries: s.DistrustDeliveries}.encode())
	})
}
