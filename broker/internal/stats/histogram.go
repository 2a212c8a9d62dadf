package stats

// SizeBuckets are the upper bounds of a SizeHistogram's buckets, as RabbitMQ's dashboard expects them.
var SizeBuckets = [...]int{100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 50_000_000, 100_000_000}

// SizeHistogram counts published bodies. Its buckets are not cumulated, and the last has the largest.
type SizeHistogram struct {
	Buckets [len(SizeBuckets) + 1]uint64
	Sum     uint64
}

// Observe counts one body.
func (h *SizeHistogram) Observe(size int) {
	i := 0
	for i < len(SizeBuckets) && size > SizeBuckets[i] {
		i++
	}
	h.Buckets[i]++
	h.Sum += uint64(size)
}

// Add adds another histogram to h.
func (h *SizeHistogram) Add(other *SizeHistogram) {
	for i, n := range other.Buckets {
		h.Buckets[i] += n
	}
	h.Sum += other.Sum
}
