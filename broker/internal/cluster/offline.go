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

// CheckAlone refuses a data folder whose history other nodes share, since writing to it without
// them would split that history in two.
func CheckAlone(dir string, options store.Options) error {
	return withVolume(dir, options, func(_ *store.Volume, s state) error {
		if s.Data == "" || s.Data == peer.DataStandalone || len(s.Members) == 1 && s.isOnlyVoter() {
			return nil
		}
		return fmt.Errorf("the data folder %s belongs to a cluster%s: run it with --node, --peers and --peer-secret or, "+
			"if the other nodes are gone for good, run \"warren-broker recover\" first", dir, s.describeMembers())
	})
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
	var detached bool
	err := withVolume(dir, options, func(volume *store.Volume, s state) error {
		if used, err := volume.HasData(); err != nil {
			return err
		} else if !used {
			return fmt.Errorf("the data folder %s holds no data of Warren's", dir)
		}
		if s.Data == peer.DataStandalone {
			_, err := fmt.Fprintf(report, "%s is a single node's data folder already.\n", dir)
			return err
		}
		if err := volume.Detach(state{Data: peer.DataStandalone}.encode()); err != nil {
			return err
		}
		detached = true
		_, err := fmt.Fprintf(report, "%s has left its cluster%s, and is a single node's data folder. "+
			"Empty the data folders of the other nodes before they start again.\n", dir, s.describeMembers())
		return err
	})
	if err != nil || !detached {
		return err
	}
	// The other nodes may have sent messages that this one's log knows nothing of.
	s, err := store.Open(dir, options)
	if err != nil {
		return err
	}
	s.DistrustDeliveries()
	return s.Close()
}

// Repair is the store's, for a folder that no other node shares. A repair rewrites history, so the
// folder of a cluster's only member leaves that cluster.
func Repair(dir string, report io.Writer) error {
	var options store.Options
	if err := CheckAlone(dir, options); err != nil {
		return err
	}
	if err := store.Repair(dir, options, report); err != nil {
		return err
	}
	return withVolume(dir, options, func(volume *store.Volume, s state) error {
		if s.Data != peer.DataMember {
			return nil
		}
		return volume.Detach(state{Data: peer.DataStandalone}.encode())
	})
}
