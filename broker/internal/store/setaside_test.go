package store

import (
	"bytes"
	"io"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/testenv"
)

func lostSeqs(t *testing.T, sub *SubQueue, messages int) (lost []uint64) {
	t.Helper()
	all, err := readSubQueue(sub)
	testenv.Must(t, err)
	for i, m := range all {
		if m.Lost {
			lost = append(lost, m.Seq)
		} else if m.Seq != uint64(i+1) || !bytes.Equal(m.Message.Body, bodyOf(m.Seq, m.BodySize)) {
			t.Fatalf("message %d is %q", i+1, m.Message.Body)
		}
	}
	if len(all) != messages {
		t.Fatalf("the sub-queue has %v", seqsOf(all))
	}
	return lost
}

func TestAFlippedBitInABacklogCostsTheOnlyCopyOneMessageAtMost(t *testing.T) {
	for _, c := range []struct{ queues, messages, size, stride int }{{1, 200, 90, 61}, {2, 30, 150, 13}} {
		var whole sample
		simulated(t, func(t *testing.T, fs *simfs.FS, s *Store) {
			fanOut(t, s, newSubQueues(t, s, c.queues), c.messages, c.size)
			idle()
			testenv.Must(t, s.Close())
			whole.files = fs.Files()
		})
		name := namesWith(whole.files, datadir.BacklogSuffix)[0]
		for offset := format.FileHeaderSize; offset < len(whole.files[name]); offset += c.stride {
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
				testenv.Must(t, s.Close())

				// The damaged file is replaced, so that the folder can be copied to other nodes.
				s, err := openAsOneOfSeveral(testOptions(fs))
				testenv.Must(t, err)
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
		sub := newSubQueue(t, s)
		commit(t, s, func(tx Tx) { publish(tx, sub, 3, 20) })
		file, err := s.dir.Open(datadir.SegmentName(1))
		testenv.Must(t, err)
		_, err = file.WriteAt([]byte("?"), int64(bytes.Index(fs.Files()[datadir.SegmentName(1)], bodyOf(2, 20))))
		testenv.Must(t, err)
		for range 2 {
			if lost := lostSeqs(t, firstSubQueue(s), 3); !slices.Equal(lost, []uint64{2}) {
				t.Fatalf("lost %v", lost)
			}
			idle()
			testenv.Must(t, s.Close())
			s = openOn(t, fs)
		}
	})
}

func TestTheOnlyCopyStartsPastADamagedMessageInItsLogAndPastNoOtherDamage(t *testing.T) {
	name := datadir.SegmentName(1)
	for _, wasIdle := range []bool{false, true} {
		crashed := sample{crashedFolder(t, wasIdle)}
		data := crashed.files[name]
		open := func(offset int, check func(*Store, error)) {
			synctest.Test(t, func(t *testing.T) {
				s, err := Open("data", testOptions(crashed.with(name, flipped(data, offset, 0))))
				if check(s, err); err == nil {
					testenv.Must(t, s.Close())
				}
			})
		}
		open(bytes.Index(data, bodyOf(2, 20)), func(s *Store, err error) {
			if testenv.Must(t, err); !slices.Equal(lostSeqs(t, firstSubQueue(s), 3), []uint64{2}) || s.DamagedFiles() != 1 {
				t.Errorf("%d files are set aside", s.DamagedFiles())
			}
		})
		open(bytes.Index(data, bodyOf(2, 20))+20+format.FrameHeaderSize, func(_ *Store, err error) { wantErrorWith(t, err, name) })
		// Unless something shows the last batch to have been synced, it was torn and never confirmed.
		open(bytes.Index(data, bodyOf(3, 20)), func(s *Store, err error) {
			if testenv.Must(t, err); wasIdle {
				lostSeqs(t, firstSubQueue(s), 3)
			} else {
				wantSeqs(t, firstSubQueue(s), 1, 3)
			}
		})
	}
}

func TestTheOnlyCopyWithUnnoticedDamageCanStillBeCopied(t *testing.T) {
	sample := sampleFolder(t)
	name := namesWith(sample.files, datadir.BacklogSuffix)[0]
	synctest.Test(t, func(t *testing.T) {
		volume, err := OpenVolume("data", testOptions(sample.with(name, flipped(sample.files[name], 60, 0))))
		testenv.Must(t, err)
		log, err := volume.Open(Hooks{})
		testenv.Must(t, err)
		defer log.Close()
		log.SetOnlyCopy(true)
		log.Commit(log.Synced())
		send := func() error {
			copied, err := log.Snapshot()
			testenv.Must(t, err)
			defer copied.Close()
			return copied.Send(io.Discard)
		}
		wantErrorWith(t, send(), name)
		idle()
		testenv.Must(t, send())
	})
}
