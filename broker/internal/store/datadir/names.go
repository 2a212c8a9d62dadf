package datadir

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/broker/internal/store/format"
)

// The files of a data folder, and the endings of those that are numbered or made from others.
const (
	Manifest = "manifest"
	// CleanShutdown and SyncedMark are the markers of the log's end.
	CleanShutdown = "seal"
	SyncedMark    = "reach"
	ReserveFile   = "reserve"

	SegmentSuffix = ".log"
	BacklogSuffix = ".backlog"
	DraftSuffix   = ".draft"
	TornSuffix    = ".torn"
	DamagedSuffix = ".damaged"
	// SupersededSuffix ends the files of a cluster that a recovery has replaced.
	SupersededSuffix = ".superseded"
)

// SegmentName gives the name of the segment that begins with this batch.
func SegmentName(first format.Index) string { return fmt.Sprintf("%016d%s", first, SegmentSuffix) }

// BacklogName gives the name of a backlog file.
func BacklogName(number uint64) string {
	if format.IsKept(number) {
		return SegmentName(format.KeptFirst(number))
	}
	return fmt.Sprintf("%016d%s", number, BacklogSuffix)
}

// BacklogNumber is the inverse of BacklogName. For a segment it gives the number that this has if it is kept.
func BacklogNumber(name string) (number uint64, ok bool) {
	if first, isSegment := ParseSegmentName(name); isSegment {
		return format.KeptNumber(first), true
	}
	return ParseBacklogName(name)
}

// ParseSegmentName is the inverse of SegmentName.
func ParseSegmentName(name string) (first format.Index, ok bool) {
	number, ok := parseName(name, SegmentSuffix)
	return format.Index(number), ok
}

// ParseBacklogName takes the name of a backlog file that was never a segment.
func ParseBacklogName(name string) (number uint64, ok bool) { return parseName(name, BacklogSuffix) }

func parseName(name, suffix string) (uint64, bool) {
	digits, found := strings.CutSuffix(name, suffix)
	number, err := strconv.ParseUint(digits, 10, 64)
	return number, found && len(digits) == 16 && err == nil
}

// IsDraft reports whether a name is that of a file that Replace did not finish.
func IsDraft(name string) bool {
	name, found := strings.CutSuffix(name, DraftSuffix)
	suffix := filepath.Ext(name)
	return found && (name == Manifest || name == CleanShutdown || suffix == TornSuffix || suffix == DamagedSuffix)
}

// UnusedName gives a name, which is not among names, for what is set aside from a file.
func UnusedName(names []string, file, suffix string) string {
	for n := 1; ; n++ {
		if name := fmt.Sprintf("%s.%d%s", file, n, suffix); !slices.Contains(names, name) {
			return name
		}
	}
}
