package stats

// Depth is what a queue, or all queues of a vhost, hold now.
type Depth struct {
	Ready, ReadyBytes     int64
	Unacked, UnackedBytes int64
	Consumers             int64
}

// Add adds another depth to d.
func (d *Depth) Add(other Depth) {
	d.Ready += other.Ready
	d.ReadyBytes += other.ReadyBytes
	d.Unacked += other.Unacked
	d.UnackedBytes += other.UnackedBytes
	d.Consumers += other.Consumers
}

// Messages counts the ready and the unacknowledged messages together.
func (d Depth) Messages() int64 { return d.Ready + d.Unacked }

// Bytes is the size of their bodies.
func (d Depth) Bytes() int64 { return d.ReadyBytes + d.UnackedBytes }
