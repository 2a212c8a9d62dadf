package stats

import "sync/atomic"

// Churn counts what has been opened and closed since the engine started.
type Churn struct {
	ConnectionsOpened, ConnectionsClosed         atomic.Uint64
	ChannelsOpened, ChannelsClosed               atomic.Uint64
	QueuesDeclared, QueuesCreated, QueuesDeleted atomic.Uint64
}
