package engine

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
)

// An MQTT 3 session is only its queues. One of MQTT 5 also has a record, for what must happen while no client is there:
// its will is published, and then it ends, with its queues and its part in shared subscriptions.

const (
	// mqtt5Format is the first storage format that has these records.
	mqtt5Format = 2
	// mqttSessionBytes is the memory of a session beside its record.
	mqttSessionBytes = 256
	// maxSharedSubscriptions limits those of one session, whose record is written again for each.
	maxSharedSubscriptions = 256
)

// mqttSessions is a vhost's part in that.
type mqttSessions struct {
	byClientID map[string]*MQTTSession
	// members counts the sessions in each shared subscription, by its queue.
	members map[string]int
	bytes   int
}

// MQTTSession is an MQTT 5 session. The vhost's lock guards it.
type MQTTSession struct {
	record catalog.MQTTSession
	vhost  *vhost
	// connection is nil while the client is away.
	connection *Connection
	// next is when the will is due, or else the end.
	next deadline
	// storedBytes is zero unless the store has the record.
	storedBytes int
	ended       bool
}

// MQTTTotals counts what MQTT 5 keeps in all vhosts.
type MQTTTotals struct {
	Sessions, SharedSubscriptions int
	// SessionBytes is what the records of the sessions count against SessionBytesLimit.
	SessionBytes, SessionBytesLimit int64
}

func (t *MQTTTotals) add(v *vhost) {
	t.Sessions += len(v.mqttSessions.byClientID)
	t.SharedSubscriptions += len(v.mqttSessions.members)
	t.SessionBytes, t.SessionBytesLimit = t.SessionBytes+int64(v.mqttSessions.bytes), v.engine.config.MQTTSessionBytes
}

// CheckMQTT5 fails while a node of the cluster could not take over such a session.
func (e *Engine) CheckMQTT5() error { return e.needFormat(mqtt5Format, "MQTT 5") }

// MQTTClient is what a client asks of its session.
type MQTTClient struct {
	ID string
	// Queues has the names that its own queues have, if there are any.
	Queues []string
	// Clean ends the session that it had.
	Clean bool
	// Expiry is in milliseconds. Will is set only if it has a delay.
	Expiry int64
	Will   *catalog.Will
}

// ResumedMQTTSession is what a client finds of its last session.
type ResumedMQTTSession struct {
	// Known says that there was a record, and Damaged that one of its queues has been deleted since.
	Known, Damaged bool
	Shared         []catalog.SharedSubscription
}

// OpenMQTTSession resumes or starts an MQTT 5 session. The last connection with that client id must have closed its own.
// It does not wait for the store.
func (c *Connection) OpenMQTTSession(client MQTTClient) (s *MQTTSession, resumed ResumedMQTTSession, err error) {
	err = c.run(func(v *vhost) error {
		former, err := c.claimMQTTSession(client, true)
		if err != nil {
			return err
		}
		record := catalog.MQTTSession{Vhost: v.name, ClientID: client.ID, User: c.username, Expiry: client.Expiry, Will: client.Will}
		for _, name := range client.Queues {
			if q, missing := v.queue(name); missing == nil && q.survivesRestart() && !client.Clean {
				record.Queues = append(record.Queues, name)
			}
		}
		opened := cmp.Or(former, v.newMQTTSession(catalog.MQTTSession{}))
		record.Shared = opened.record.Shared
		damaged := slices.ContainsFunc(opened.record.Queues, func(name string) bool { return !slices.Contains(record.Queues, name) })
		if err := opened.change(record); err != nil {
			return err
		}
		s, resumed = opened, ResumedMQTTSession{former != nil, damaged, record.Shared}
		s.connection, v.mqttSessions.byClientID[client.ID] = c, s
		v.clearDeadline(&s.next)
		return nil
	})
	return s, resumed, err
}

// DropMQTTSession is for an MQTT 3 client, which keeps only the queues of a session that MQTT 5 has left.
func (c *Connection) DropMQTTSession(client MQTTClient) error {
	return c.run(func(*vhost) error {
		former, err := c.claimMQTTSession(client, false)
		if former != nil {
			former.record.Queues = nil
			former.end()
		}
		return err
	})
}

// claimMQTTSession gives the session that the client may resume, if there is one. To set a session's expiry is to
// decide when its queues are deleted, and to resume it is to cancel its will. So both need the right to delete those
// queues, except for the user whose session it is.
func (c *Connection) claimMQTTSession(client MQTTClient, setsExpiry bool) (*MQTTSession, error) {
	v := c.vhost
	if former := v.mqttSessions.byClientID[client.ID]; former != nil {
		former.catchUp()
	}
	former := v.mqttSessions.byClientID[client.ID]
	if former == nil && !setsExpiry {
		return nil, v.closed
	}
	for _, name := range client.Queues {
		exists, access := v.router.Queue(name) != nil, auth.Read
		if exists && client.Clean {
			access = auth.Configure
		}
		if exists {
			if _, err := c.queue(access, name); err != nil {
				return nil, err
			}
		}
		if former != nil && former.record.User != c.username || former == nil && exists {
			if err := c.checkAccess(auth.Configure, kindQueue, name); err != nil {
				return nil, err
			}
		}
	}
	if former != nil && client.Clean {
		former.publishWill()
		former.end()
		former = nil
	}
	if v.closed != nil {
		return nil, v.closed
	}
	return former, nil
}

func (v *vhost) newMQTTSession(record catalog.MQTTSession) *MQTTSession {
	if v.mqttSessions.byClientID == nil {
		v.mqttSessions.byClientID, v.mqttSessions.members = map[string]*MQTTSession{}, map[string]int{}
	}
	s := &MQTTSession{record: record, vhost: v}
	s.next.passed = s.catchUp
	return s
}

// AddQueue makes a durable queue end with the session.
func (s *MQTTSession) AddQueue(c *Connection, name string) error {
	return c.run(func(*vhost) error {
		if !slices.Contains(s.record.Queues, name) {
			s.record.Queues = append(s.record.Queues, name)
			s.save()
		}
		return nil
	})
}

// Share makes the session a member of a shared subscription, or changes its options. The caller then declares the queue
// and binds it. Since the last member to leave deletes that queue, all of the rights for it are checked here.
func (s *MQTTSession) Share(c *Connection, shared catalog.SharedSubscription, b catalog.Binding) error {
	return c.run(func(v *vhost) error {
		x, err := v.exchange(b.Source)
		if err != nil {
			return err
		}
		err = cmp.Or(
			c.checkAccess(auth.Configure, kindQueue, shared.Queue), c.checkAccess(auth.Write, kindQueue, shared.Queue),
			c.checkAccess(auth.Read, kindQueue, shared.Queue), c.checkAccess(auth.Read, kindExchange, b.Source),
			c.checkTopicAccess(auth.Read, x, []byte(b.RoutingKey)))
		if err != nil {
			return err
		}
		record, i := s.record, s.indexOfShared(shared.Queue)
		switch record.Shared = slices.Clone(record.Shared); {
		case i < 0 && len(record.Shared) >= maxSharedSubscriptions:
			return refuse(NotAllowed, "the session has reached the limit of %d shared subscriptions", maxSharedSubscriptions)
		case i < 0:
			record.Shared = append(record.Shared, shared)
		case slices.Equal(record.Shared[i].Options, shared.Options):
			return nil
		default:
			record.Shared[i] = shared
		}
		if err = s.change(record); err == nil && i < 0 {
			v.mqttSessions.members[shared.Queue]++
		}
		return err
	})
}

// Unshare ends the session's part in a shared subscription, and reports whether it had one. Its consumer must be cancelled first.
func (s *MQTTSession) Unshare(c *Connection, queueName string) (existed bool, err error) {
	err = c.update(func(*vhost) error {
		i := s.indexOfShared(queueName)
		if existed = i >= 0; existed {
			s.record.Shared = slices.Concat(s.record.Shared[:i], s.record.Shared[i+1:])
			s.save()
			s.leaveShared(queueName)
		}
		return nil
	})
	return existed, err
}

func (s *MQTTSession) indexOfShared(queueName string) int {
	return slices.IndexFunc(s.record.Shared, func(shared catalog.SharedSubscription) bool { return shared.Queue == queueName })
}

func (s *MQTTSession) leaveShared(queueName string) {
	members := s.vhost.mqttSessions.members
	if members[queueName]--; members[queueName] == 0 {
		delete(members, queueName)
		s.deleteQueue(queueName)
	}
}

// deleteQueue leaves a queue that someone else consumes to its x-expires.
func (s *MQTTSession) deleteQueue(name string) {
	if q, missing := s.vhost.queue(name); missing == nil && len(q.consumers) == 0 && q.survivesRestart() {
		q.autoDelete(s.record.User)
	}
}

// Close starts the session's expiry and its will's delay. The connection's consumers must be cancelled first.
func (s *MQTTSession) Close(c *Connection, expiry int64, keepWill bool) {
	_ = c.run(func(v *vhost) error { // a closed vhost keeps the record as it is
		if s.connection, s.record.Expiry = nil, expiry; !keepWill {
			s.record.Will = nil
		}
		// The time in which no broker runs is not held against a client. The next engine starts the clock.
		if expiry > 0 && v.engine.stopping.Load() {
			s.save()
		} else {
			s.catchUp()
		}
		return nil
	})
}

// catchUp does what is due in a session whose client is away.
func (s *MQTTSession) catchUp() {
	v, r := s.vhost, &s.record
	if !s.isAway() {
		return
	}
	changed := r.LeftAt == 0
	r.LeftAt = cmp.Or(r.LeftAt, v.Now)
	if r.Will != nil && v.HasPassed(s.nextTime()) {
		if s.publishWill(); !s.isAway() {
			return
		}
		changed = true
	}
	if v.HasPassed(s.nextTime()) {
		s.end()
		return
	}
	if v.setDeadline(&s.next, s.nextTime()); changed {
		s.save()
	}
}

func (s *MQTTSession) isAway() bool { return s.connection == nil && !s.ended && s.vhost.closed == nil }

func (s *MQTTSession) nextTime() int64 {
	r := &s.record
	if r.Will != nil {
		return r.LeftAt + min(r.Will.Delay, r.Expiry)
	}
	return r.LeftAt + r.Expiry
}

// publishWill may give up the lock. Otherwise the will leaves the record in the same batch that has it in its queues.
func (s *MQTTSession) publishWill() {
	v, w, user := s.vhost, s.record.Will, s.record.User
	if w == nil {
		return
	}
	s.record.Will = nil
	publisher := Session{connection: &Connection{
		vhost: v, username: user, topics: auth.TopicChecker{Username: user, Vhost: v.name, ClientID: s.record.ClientID},
	}}
	m := message.Message{Exchange: w.Exchange, RoutingKey: w.RoutingKey, Properties: w.Properties, Annotations: w.Annotations, Body: w.Body}
	if _, err := publisher.publishLocked([]Publication{{Message: m, Retain: w.Retain}}); err != nil && v.closed == nil {
		v.engine.config.Logger.Warn("an MQTT client's will is not published", "vhost", v.name, "client", s.record.ClientID, "reason", err)
	}
}

func (s *MQTTSession) end() {
	if s.ended || s.vhost.closed != nil {
		return
	}
	s.forget()
	for _, name := range s.record.Queues {
		s.deleteQueue(name)
	}
	for _, shared := range s.record.Shared {
		s.leaveShared(shared.Queue)
	}
}

func (s *MQTTSession) forget() {
	s.ended = true
	s.vhost.clearDeadline(&s.next)
	delete(s.vhost.mqttSessions.byClientID, s.record.ClientID)
	s.store(nil)
}

// change replaces the record, if there is room. A vhost may take three quarters of what the others leave.
func (s *MQTTSession) change(record catalog.MQTTSession) error {
	v, e, encoded := s.vhost, s.vhost.engine, encodeMQTTSession(record)
	own, growth := int64(v.mqttSessions.bytes), int64(weighMQTTSession(encoded)-s.storedBytes)
	if limit := (e.config.MQTTSessionBytes - e.mqttSessionBytes.Load() + own) / 4 * 3; growth > 0 && own+growth > limit {
		return refuse(NotAllowed, "the MQTT sessions of vhost '%s' have reached the limit of %d bytes (--memory-limit)", v.name, limit)
	}
	s.record = record
	s.store(encoded)
	return nil
}

func (s *MQTTSession) save() { s.store(encodeMQTTSession(s.record)) }

// encodeMQTTSession gives nil for a session that a crash would leave nothing of.
func encodeMQTTSession(r catalog.MQTTSession) []byte {
	if r.Expiry == 0 && len(r.Queues)+len(r.Shared) == 0 {
		return nil
	}
	return catalog.Encode(r)
}

func weighMQTTSession(encoded []byte) int {
	if encoded == nil {
		return 0
	}
	return len(encoded) + mqttSessionBytes
}

func (s *MQTTSession) store(encoded []byte) {
	if v := s.vhost; encoded != nil {
		v.CountStored(len(encoded))
		v.Tx().Put(s.record.Key(), encoded)
	} else if s.storedBytes > 0 {
		v.Tx().Delete(s.record.Key())
	}
	s.count(weighMQTTSession(encoded))
}

func (s *MQTTSession) count(bytes int) {
	s.vhost.mqttSessions.bytes += bytes - s.storedBytes
	s.vhost.engine.mqttSessionBytes.Add(int64(bytes - s.storedBytes))
	s.storedBytes = bytes
}

func (v *vhost) restoreMQTTSession(record catalog.MQTTSession) error {
	s := v.mqttSessions.byClientID[record.ClientID]
	// One that is there already has no record, and is connected during a restore. It removes this record when it ends.
	if s == nil {
		s = v.newMQTTSession(record)
		v.mqttSessions.byClientID[record.ClientID] = s
		for _, shared := range record.Shared {
			v.mqttSessions.members[shared.Queue]++
		}
		v.setDeadline(&s.next, 1) // catchUp finds the real one
	}
	s.count(weighMQTTSession(catalog.Encode(record)))
	return nil
}

func (v *vhost) forgetMQTTSessions() {
	for _, s := range v.mqttSessions.byClientID {
		s.forget()
	}
}

// BindingsTo gives the bindings of a queue that the user may read.
func (c *Connection) BindingsTo(queueName string) (bindings []catalog.Binding, err error) {
	err = c.run(func(*vhost) error {
		q, err := c.queue(auth.Read, queueName)
		if err != nil {
			return err
		}
		for b := range q.node.Incoming() {
			bindings = append(bindings, describeBinding(b))
		}
		return nil
	})
	return bindings, err
}

// without takes out the queues of this vhost that a publisher has asked to be passed over.
func (t *targets) without(passedOver []string) {
	t.own = slices.DeleteFunc(t.own, func(q *liveQueue) bool { return slices.Contains(passedOver, q.Name) })
}
