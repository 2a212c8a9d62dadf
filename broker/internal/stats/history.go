package stats

import (
	"slices"
	"time"
	"unsafe"
)

const (
	// SampleInterval is how often a History is given a sample.
	SampleInterval = 10 * time.Second
	// HistorySpan is how far one reaches back.
	HistorySpan = time.Hour
	// HistoryBytes is about the most that one takes.
	HistoryBytes = int64(maxSamples) * int64(unsafe.Sizeof(Sample{}))

	maxSamples = int(HistorySpan/SampleInterval) + 2
)

// Figures are a depth and rates a second, as exactly as a chart needs them. Its JSON is the management API's.
type Figures struct {
	Ready        float32 `json:"ready"`
	Unacked      float32 `json:"unacknowledged"`
	Delayed      float32 `json:"delayed"`
	Published    float32 `json:"publish"`
	Delivered    float32 `json:"deliver_get"`
	Acknowledged float32 `json:"ack"`
	Redelivered  float32 `json:"redeliver"`
	Unroutable   float32 `json:"unroutable"`
}

// FiguresOf gives those of a queue or a vhost.
func FiguresOf(d *Depth, t Traffic) Figures {
	r := &t.Rates
	return Figures{
		float32(d.Ready), float32(d.Unacked), float32(d.Delayed),
		float32(r[Published]), float32(r[Delivered] + r[DeliveredNoAck] + r[Got] + r[GotNoAck]), float32(r[Acknowledged]),
		float32(r[Redelivered]), float32(r[DroppedUnroutable] + r[ReturnedUnroutable]),
	}
}

// Sample has the figures at a time, in Unix milliseconds.
type Sample struct {
	At int64 `json:"at"`
	Figures
}

// History is the samples of the last HistorySpan. It stores only those that differ from the one before, and none while
// nothing changes, so that an idle queue costs nothing. The zero value has no samples.
type History struct {
	earlier []Sample
	// latest is the first of the samples that have had the present figures.
	latest Sample
}

// NewHistory is for a queue that is empty now.
func NewHistory(now int64) History { return History{latest: Sample{At: now}} }

// TakesRoom reports whether it stores samples.
func (h *History) TakesRoom() bool { return h.earlier != nil }

// Add takes a sample. If that would be the first to take room, and there is none, the history begins anew.
func (h *History) Add(s Sample, hasRoom bool) {
	// The last that is too old stays, since it says what the figures were at the start of the span.
	start, old := s.At-HistorySpan.Milliseconds(), 0
	for old+1 < len(h.earlier) && h.earlier[old+1].At <= start {
		old++
	}
	if h.earlier = slices.Delete(h.earlier, 0, old); h.latest.At <= start {
		h.earlier = nil
	}
	if h.latest.At != 0 && s.Figures == h.latest.Figures {
		return
	}
	if h.latest.At != 0 && (hasRoom || h.TakesRoom()) {
		if n := len(h.earlier); n == cap(h.earlier) && n > maxSamples/2 && n < maxSamples {
			h.earlier = append(make([]Sample, 0, maxSamples), h.earlier...) // append would take half as much again
		}
		h.earlier = append(h.earlier, h.latest)
	}
	h.latest = s
}

// Samples gives them, the oldest first. Each one's figures held until the sample before the next.
func (h *History) Samples() []Sample {
	if h.latest.At == 0 {
		return nil
	}
	return append(slices.Clone(h.earlier), h.latest)
}
