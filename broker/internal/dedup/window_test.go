package dedup

import (
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/arguments"
)

func idNumber(n int) ID {
	sum := sha256.Sum256(binary.BigEndian.AppendUint64(nil, uint64(n)))
	return ID(sum[:idBytes])
}

func TestAWindowFindsWhatAMapWould(t *testing.T) {
	type added struct{ at, position int64 }
	random, want := rand.New(rand.NewPCG(1, 0)), map[int]added{}
	// It starts just short of where the positions in the slots wrap round.
	w := &window{start: positionMask + 1 - 50*chunkIDs, end: positionMask + 1 - 50*chunkIDs}
	var at, start, end int64
	for step := range 600_000 {
		n := random.IntN(200_000)
		last, known := want[n]
		known = known && last.position >= start
		if got, age, found := w.find(idNumber(n)); found != known || found && (got != last.at || age != end-1-last.position) {
			t.Fatalf("step %d: found %v at %d with age %d, want %v and %+v of %d", step, found, got, age, known, last, end)
		}
		at += int64(random.IntN(50) / 48)
		w.add(idNumber(n), at)
		want[n], end = added{at, end}, end+1
		// It grows past manyIDs, shrinks to almost nothing, and grows again.
		for limit := []int64{100_000, 2000, 60_000}[step/200_000]; w.count() > limit; start += chunkIDs {
			w.dropFirst()
		}
		if step == 399_999 && w.bytes() > 40*w.count()+64*manyShards+16<<10 {
			t.Errorf("%d ids take %d bytes after a burst", w.count(), w.bytes())
		}
	}
}

func TestAnIDTakesUnder20BytesOr28IfEachHasItsOwnTime(t *testing.T) {
	const ids = 500_000
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for perMillisecond, most := range map[int]int64{100: 20, 1: 28} {
		before, w := live(), &window{}
		for n := range ids {
			w.add(idNumber(n), int64(n/perMillisecond))
		}
		if used := live() - before; used > most*ids || w.bytes() < used*9/10 {
			t.Errorf("%d ids take %d bytes, and the window counts %d", ids, used, w.bytes())
		}
	}
}

func TestWhatNamesAMessage(t *testing.T) {
	of := func(messageID, header string, value message.Value, byMessageID bool) (ID, bool) {
		p := message.Properties{MessageID: []byte(messageID)}
		if messageID != "" {
			p.Present |= message.MessageID
		}
		if value != nil {
			p.SetHeaders(message.Table{}.Append(header, value))
		}
		return Of(&p, byMessageID)
	}
	want, _ := of("42", "", nil, true)
	for _, row := range []struct {
		messageID, header  string
		value              message.Value
		byMessageID, found bool
	}{
		{"other", arguments.DeduplicationHeader, message.Text("42"), true, true},
		{"", arguments.DeduplicationHeader, message.Int(42), false, true},
		{"", binaryIDHeader, message.Bytes([]byte("42")), true, true},
		{"42", arguments.DeduplicationHeader, message.Void(), true, true},
		{"42", arguments.DeduplicationHeader, message.Text(""), true, true},
		{"42", "", nil, false, false},
		{"", arguments.DeduplicationHeader, message.Text(""), true, false},
		{"", "", nil, true, false},
	} {
		if got, found := of(row.messageID, row.header, row.value, row.byMessageID); found != row.found || found && got != want {
			t.Errorf("%+v gives %x, %v", row, got, found)
		}
	}
}
