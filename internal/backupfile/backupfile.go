// Package backupfile is the outside of a backup: a stream of checksummed frames, from a summary to a trailer. The
// broker knows what is inside the frames. The command does not, and can still tell a whole backup from a damaged one.
package backupfile

import (
	"encoding/binary"
	"hash/crc32"
	"time"
)

// Magic is how every backup begins. Its format follows, in four bytes.
const Magic = "WARRENBK"

// Format is what this release writes. It reads every one up to that.
const Format = 1

const (
	// A frame is its length, the checksum of that length, its kind, its payload, and the checksum of all kinds and
	// payloads so far. So a frame that is missing or out of place fails a checksum too.
	frameHeadBytes, checksumBytes = 8, 4
	// MaxFrameBytes is twice the largest message that any broker takes.
	MaxFrameBytes = 1 << 30
	bufferBytes   = 256 << 10
)

var (
	order      = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Kind says what a frame holds.
type Kind byte

// The kinds of frame. Only the first three are passed on by a Reader.
const (
	KindRecord Kind = 'R'
	KindQueue  Kind = 'Q'
	// KindMessage begins with the number of the message's placements, as a varint.
	KindMessage Kind = 'M'

	kindSummary Kind = 'S'
	kindTrailer Kind = 'T'
	// kindFailure has the reason why the broker could not finish.
	kindFailure Kind = 'F'
)

// Summary opens a backup.
type Summary struct {
	Created time.Time `json:"created"`
	Users   int       `json:"users"`
	Vhosts  []Vhost   `json:"vhosts"`
	// Placements is about how many the message frames have. It counts remembered ids too, and is only for showing progress.
	Placements int64 `json:"placements"`
}

// Vhost sums up one vhost. A message counts once for each queue that it is in.
type Vhost struct {
	Name     string `json:"name"`
	Queues   int64  `json:"queues"`
	Messages int64  `json:"messages"`
}

// Trailer ends a backup that is whole.
type Trailer struct {
	// Damaged counts the messages of the summary that were damaged on the broker's disk, and are left out.
	Damaged int64 `json:"damaged"`
}

// Restored is a broker's answer to a restore.
type Restored struct {
	Vhosts []Vhost `json:"vhosts"`
	Users  int     `json:"users"`
	// Kept names what the broker already had in another form, and LeftOut what else was not restored.
	Kept    []string `json:"kept"`
	LeftOut []string `json:"left_out"`
}
