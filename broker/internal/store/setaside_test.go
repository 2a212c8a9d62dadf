package store

import (
	"bytes"
	"io"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/warrenmq/warren/broker/internal/store/simfs"
)

func lostSeqs(t *testing.T, l *SubQueue, messages int) (lost []uint64) {
	t.Helper()
	all, err := readLane(l)
	must(t, err)
	for i, m := range all {
		if m.Lost {
			lost = append(lost, m.Seq)
		} else if m.Seq != uint64(i+1) || !bytes.Equal(m.Message.Body, bodyOf(m.Seq, m.BodySize)) {
			t.Fatalf("message %d is %q", i+1, m.Message.Body)
		}
	}
	if len(all) != messages {
		t.Fatalf("the lane has %v", seqsOf(all))
	}
	return lost
}

func TestAFlippedBitInABacklogCostsALoneStoreOneMessageAtMost(t *testing.T) {
	for _, c := range []struct{ queues, messages, size, stride int }{{1, 200, 90, 61}, {2, 30, 150, 13}} {
		var whole sample
		simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
			fanOut(t, s, newLanes(t, s, c.queues), c.messages, c.size)
			idle()
			must(t, s.Close())
			whole.files = fs.Files()
		})
		name := namesWith(whole.files, backlogSuffix)[0]
		for offset := fileHeaderSize; offset < len(whole.files[name]); offset += c.stride {
			synctest.Test(t, func(t *testing.T) {
				fs := whole.with(name, flipped(whole.files[name], offset, offset%8))
				s := openOn(t, fs)
				var found []uint64
				for _, q := range s.Queues() {
					found = append(found, lostSeqs(t, q.SubQueue(0), c.messages)...)
				}
				if len(slices.Compact(slices.Clone(found))) > 1 || s.DamagedFiles() != 1 {
					t.Fatalf("byte %d lost %v, and %d files are set aside", offset, found, s.DamagedFiles())
				}
				idle()
				must(t, s.Close())

				// The damaged file is replaced, so that the folder can be copied to other nodes.
				s, err := openAsReplica(testOptions(fs))
				must(t, err)
				defer s.Close()
				var again []uint64
				for _, q := range s.Queues() {
					again = append(again, lostSeqs(t, q.SubQueue(0), c.messages)...)
				}
				if !slices.Equal(again, found) {
					t.Fatalf("byte %d lost %v, and %v after a restart", offset, found, again)
				}
			})
		}
	}
}

func TestAMessageDamagedInTheLogDoesNotStopTheNextStart(t *testing.T) {
	simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
		l := newLane(t, s)
		commit(t, s, func(tx Tx) { publish(tx, l, 3, 20) })
		_, err := s.segments[0].file.WriteAt([]byte("?"), int64(bytes.Index(fs.Files()[segmentName(1)], bodyOf(2, 20))))
		must(t, err)
		for range 2 {
			if lost := lostSeqs(t, firstLane(s), 3); !slices.Equal(lost, []uint64{2}) {
				t.Fatalf("lost %v", lost)
			}
			idle()
			must(t, s.Close())
			s = openOn(t, fs)
		}
	})
}

func TestALoneStoreStartsPastADamagedMessageInItsLogAndPastNoOtherDamage(t *testing.T) {
	name := segmentName(1)
	for _, wasIdle := range []bool{false, true} {
		crashed := sample{crashedFolder(t, wasIdle)}
		data := crashed.files[name]
		open := func(offset int, check func(*Store, error)) {
			synctest.Test(t, func(t *testing.T) {
				s, err := Open("data", testOptions(crashed.with(name, flipped(data, offset, 0))))
				if check(s, err); err == nil {
					must(t, s.Close())
				}
			})
		}
		open(bytes.Index(data, bodyOf(2, 20)), func(s *Store, err error) {
			if must(t, err); !slices.Equal(lostSeqs(t, firstLane(s), 3), []uint64{2}) || s.DamagedFiles() != 1 {
				t.Errorf("%d files are set aside", s.DamagedFiles())
			}
		})
		open(bytes.Index(data, bodyOf(2, 20))+20+frameHeaderSize, func(_ *Store, err error) { wantErrorWith(t, err, name) })
		// Unless something shows the last batch to have been synced, it was torn and never confirmed.
		open(bytes.Index(data, bodyOf(3, 20)), func(s *Store, err error) {
			if must(t, err); wasIdle {
				lostSeqs(t, firstLane(s), 3)
			} else {
				wantSeqs(t, firstLane(s), 1, 3)
			}
		})
	}
}

func TestALoneStoreWithUnnoticedDamageCanStillBeCopied(t *testing.T) {
	sample := sampleFolder(t)
	name := namesWith(sample.files, backlogSuffix)[0]
	synctest.Test(t, func(t *testing.T) {
		volume, err := OpenVolume("data", testOptions(sample.with(name, flipped(sample.files[name], 60, 0))))
		must(t, err)
		log, err := volume.Open(Hooks{})
		must(t, err)
		defer log.Close()
		log.SetAlone(true)
		log.Commit(log.Synced())
		send := func() error {
			copied, err := log.Snapshot()
			must(t, err)
			defer copied.Close()
			return copied.Send(io.Discard)
		}
		wantErrorWith(t, send(), name)
		idle()
		must(t, send())
	})
}
