package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/backup"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/dedup"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/backupfile"
)

// A restore stages the messages in temporary queues of the store, which no client sees and a crash drops. Once the
// whole backup has passed its checks, one batch gives those queues their definitions: see restore_commit.go.

const (
	restoreFormat = 2
	// frameSlackBytes is what a frame may have beside two of the largest body, which a retained message takes as JSON.
	frameSlackBytes = 16 << 20
)

// RestoreOptions say what of a backup to restore.
type RestoreOptions struct {
	// Vhost is the only one to restore, or empty for all.
	Vhost string
	// Shovels start at once. In a copy that is only a trial they would take messages from other brokers, or send them twice.
	Shovels bool
}

// restoration is a restore under way.
type restoration struct {
	engine *Engine
	from   *backupfile.Reader
	RestoreOptions
	report backupfile.Restored

	// specs has the vhosts to restore.
	specs   map[string]catalog.Vhost
	records []stagedRecord
	// queues has those of the backup in its order, and nil for those of other vhosts.
	queues []*stagedQueue
	// byNumber finds a queue by what a journal knew it by.
	byNumber map[int64]*stagedQueue
	// newTags has, for each queue that deduplicates while messages are queued, the tags of the ids as they are staged.
	newTags map[[2]string]map[uint32]uint32

	// unthrottled is how many bytes have been staged since it last waited for the disk.
	unthrottled int
	committed   bool
}

// stagedRecord is a record, with those of its fields that say whom it belongs to.
type stagedRecord struct {
	backup.Record
	owners struct {
		Name        string `json:"name"`
		Vhost       string `json:"vhost"`
		SourceVhost string `json:"source_vhost"`
		User        string `json:"user"`
	}
}

type stagedQueue struct {
	backup.Queue
	stored   *store.Queue
	messages int64
	ids      *dedup.IDs // read back from stored, if that holds ids
	// lastExpires is that of its latest message, which in a stream is the time of arrival.
	lastExpires int64
}

func (q *stagedQueue) isOrdinary() bool {
	return q.Record.Bucket == nil && q.Record.IDsOf == "" && q.Record.Journal == ""
}

// Restore adds a backup, or only one of its vhosts, to a broker or vhost that holds no messages. It changes nothing
// that is there, and does all or nothing. size is that of the backup, or negative if that is not known.
func (e *Engine) Restore(by string, from io.Reader, size int64, options RestoreOptions) (backupfile.Restored, error) {
	r := &restoration{
		engine: e, RestoreOptions: options, specs: map[string]catalog.Vhost{}, byNumber: map[int64]*stagedQueue{}, newTags: map[[2]string]map[uint32]uint32{},
		report: backupfile.Restored{Vhosts: []backupfile.Vhost{}, Kept: []string{}, LeftOut: []string{}},
	}
	err := e.runJob(&e.restores, "restore", by, func() error {
		if free := e.store.Free(); r.Vhost == "" && size > free {
			return refuse(Precondition, "the backup has %d bytes, and the broker's disk has room for %d", size, free)
		}
		defer r.dropUnlessCommitted()
		err := e.needFormat(restoreFormat, "a restore")
		if err == nil {
			err = r.stage(from)
		}
		if problem, ok := errors.AsType[*backupfile.InvalidError](err); ok {
			return refuse(Precondition, "the backup %v", problem)
		} else if err != nil {
			return err
		}
		return r.commit()
	})
	return r.report, err
}

func (r *restoration) stage(from io.Reader) (err error) {
	if r.from, err = backupfile.NewReader(from, 2*r.engine.config.MaxMessageBytes+frameSlackBytes); err != nil {
		return err
	}
	if err := r.chooseVhosts(); err != nil {
		return err
	}
	kind, payload, err := r.from.Next()
	each := func(wanted backupfile.Kind, stage func([]byte) error) {
		for err == nil && kind == wanted {
			if err = cmp.Or(stage(payload), r.throttle(len(payload))); err == nil {
				kind, payload, err = r.from.Next()
			}
		}
	}
	each(backupfile.KindRecord, r.stageRecord)
	each(backupfile.KindQueue, r.stageQueue)
	if err == nil || errors.Is(err, io.EOF) {
		// The commit checks again. This is so that nobody sends all the messages only to be refused.
		if err := cmp.Or(r.checkRecords(), r.withVhosts(r.checkFit)); err != nil {
			return err
		}
	}
	each(backupfile.KindMessage, r.messageStager())
	if !errors.Is(err, io.EOF) {
		return cmp.Or(err, r.from.Malformed("its parts are out of order"))
	}
	return r.finishStaging()
}

func (r *restoration) chooseVhosts() error {
	var names []string
	for _, v := range r.from.Summary.Vhosts {
		if err := catalog.CheckRequiredName("vhost name", v.Name); err != nil {
			return r.from.Malformed("%v", err)
		}
		if names = append(names, v.Name); r.Vhost == "" || r.Vhost == v.Name {
			r.specs[v.Name] = catalog.Vhost{Name: v.Name}
		}
	}
	if r.Vhost != "" && len(r.specs) == 0 {
		return refuse(Precondition, "the backup has no vhost '%s'; it has '%.1000s'", r.Vhost, strings.Join(names, "', '"))
	}
	return nil
}

func (r *restoration) restores(vhost string) bool {
	_, chosen := r.specs[vhost]
	return chosen
}

// throttle lets a confirm wait behind at most one quota of a restore, and ends one that the broker has no room for.
func (r *restoration) throttle(staged int) error {
	e := r.engine
	if r.unthrottled += staged; r.unthrottled >= e.config.QuotaBytes {
		r.unthrottled = 0
		e.bulkWrite.Lock()
		e.store.ThrottleBulkWork(e.store.Begin().End())
		e.bulkWrite.Unlock()
		if err := e.store.Err(); err != nil {
			return refuse(Unavailable, "the backup could not be stored: %v", err)
		}
	}
	if alarm := e.Alarm(); alarm != nil {
		return refuse(Precondition, "there is no room for the backup: %s", alarm.Cause())
	} else if e.stopping.Load() {
		return refuse(Unavailable, "the broker is stopping, and has restored nothing")
	}
	return nil
}

func (r *restoration) stageRecord(payload []byte) error {
	var record stagedRecord
	if json.Unmarshal(payload, &record.Record) != nil || json.Unmarshal(record.Value, &record.owners) != nil {
		return r.from.Malformed("a record cannot be read")
	}
	owners := &record.owners
	switch kind := catalog.KindOf(record.Key); {
	case kind == catalog.KindSeeded, kind == catalog.KindParameter && owners.Name == catalog.ClusterID:
	case kind == catalog.KindVhost:
		var spec catalog.Vhost
		if err := cmp.Or(json.Unmarshal(record.Value, &spec), spec.Validate()); err != nil {
			return r.from.Malformed("%s: %v", record.Key, err)
		} else if r.restores(spec.Name) {
			r.specs[spec.Name] = spec
		}
	case kind == catalog.KindImport && r.restores(owners.Vhost) != r.restores(owners.SourceVhost):
		r.leaveOut("%s: its other end is in a vhost that is not restored", record.Key)
	case kind == catalog.KindShovel && r.restores(owners.Vhost) && !r.Shovels:
		r.leaveOut("%s: shovels are restored only if they are asked for, since they start at once", record.Key)
	case kind == catalog.KindUser, kind == catalog.KindParameter && r.Vhost == "", r.restores(owners.Vhost):
		r.records = append(r.records, record)
	case r.Vhost == "":
		return r.from.Malformed("%s is in none of its vhosts", record.Key)
	}
	return nil
}

// chooseUsers keeps, for one vhost, only the users with a permission in it. An administrator's rights reach further
// than that vhost, and may have been taken away since.
func (r *restoration) chooseUsers() {
	admitted := map[string]bool{}
	for _, record := range r.records {
		if catalog.KindOf(record.Key) == catalog.KindPermission {
			admitted[record.owners.User] = true
		}
	}
	r.records = slices.DeleteFunc(r.records, func(record stagedRecord) bool {
		var user auth.User
		if catalog.KindOf(record.Key) != catalog.KindUser || json.Unmarshal(record.Value, &user) != nil {
			return false
		}
		_, missing := r.engine.User(user.Name)
		if admitted[user.Name] && user.HasTag(auth.TagAdministrator) && missing != nil {
			r.leaveOut("%s: an administrator comes only with a whole backup", record.Key)
			return true
		}
		return !admitted[user.Name]
	})
}

// checkRecords reads them into an engine of its own, so that the commit cannot fail halfway.
func (r *restoration) checkRecords() error {
	if r.Vhost != "" {
		r.chooseUsers()
	}
	trial, all := newEngine(r.engine.store, r.engine.config), &catalog.Reader{}
	for _, spec := range r.specs {
		trial.addVhost(spec)
	}
	for _, record := range r.records {
		if catalog.KindOf(record.Key) == catalog.KindExchange {
			var x catalog.Exchange
			if _ = json.Unmarshal(record.Value, &x); !slices.Contains(ExchangeTypes(), x.Type) {
				return refuse(Precondition, "the backup's %s has the type '%s', which a newer release wrote", record.Key, x.Type)
			}
		}
		all.Add(record.Key, record.Value)
	}
	trial.readRecords(all)
	catalog.Read(all, catalog.KindBinding, func(catalog.BindingRecord) error { return nil })
	catalog.Read(all, catalog.KindStreamPosition, func(catalog.StreamPosition) error { return nil })
	catalog.Read(all, catalog.KindImport, func(catalog.Import) error { return nil })
	if err := all.Finish(); err != nil {
		return refuse(Precondition, "the backup cannot be restored: %v", err)
	}
	return nil
}

func (r *restoration) stageQueue(payload []byte) error {
	q := &stagedQueue{}
	if json.Unmarshal(payload, &q.Queue) != nil {
		return r.from.Malformed("a queue cannot be read")
	}
	if !r.restores(q.Record.Vhost) {
		r.queues = append(r.queues, nil)
		return nil
	}
	kind := q.Record.TypeName()
	if !slices.Contains(arguments.QueueTypes(), kind) || !slices.Contains([]catalog.JournalKind{"", catalog.TransactionJournal}, q.Record.Journal) {
		return refuse(Precondition, "the backup's queue '%s' is of the kind '%s%s', which a newer release wrote", q.Record.Name, kind, q.Record.Journal)
	}
	if q.FirstSeq > 0 {
		q.Record.StreamBase += q.FirstSeq - 1
	}
	r.engine.write(func(tx store.Tx) { q.stored = tx.CreateQueue(nil) })
	r.queues, r.byNumber[cmp.Or(q.Record.Alias, q.ID)] = append(r.queues, q), q
	return nil
}

func (r *restoration) messageStager() func(payload []byte) error {
	var m message.Message
	var places []backup.Placement
	var placements []store.Placement
	return func(payload []byte) error {
		var ok bool
		if places, ok = backup.DecodeMessage(payload, len(r.queues), &m, places[:0]); !ok {
			return r.from.Malformed("a message cannot be read")
		}
		placements = placements[:0]
		for _, p := range places {
			q := r.queues[p.Queue]
			if q == nil {
				continue
			} else if err := r.keepOffset(q, p); err != nil {
				return err
			}
			placements, q.lastExpires = append(placements, r.place(q, p, &m)), p.Expires
		}
		if len(placements) == 0 {
			return nil
		}
		r.engine.write(func(tx store.Tx) { tx.Publish(&m, placements) })
		return r.engine.CheckMessageSize(uint64(len(m.Body)))
	}
}

// maxOffsetGap is far more messages than damage takes from a stream.
const maxOffsetGap = 1 << 30

// keepOffset passes over the offsets of a stream's damaged messages, which a backup leaves out.
func (r *restoration) keepOffset(q *stagedQueue, p backup.Placement) error {
	if q.FirstSeq == 0 {
		return nil
	}
	sub, seq := q.stored.SubQueue(0), p.Seq-q.FirstSeq+1
	if p.Priority != 0 || p.Transient || seq-sub.Next() > maxOffsetGap {
		return r.from.Malformed("a stream's messages are out of order")
	}
	for sub.Next() < seq {
		r.engine.write(func(tx store.Tx) {
			tx.Publish(&message.Message{}, []store.Placement{{SubQueue: sub, Expires: p.Expires}})
			tx.Remove(sub, sub.Next()-1, sub.Next(), store.TotalsOf(0, false))
		})
		if err := r.throttle(queue.MessageOverhead); err != nil {
			return err
		}
	}
	return nil
}

// place replaces the numbers that meant something only in the store which the backup was taken from.
func (r *restoration) place(q *stagedQueue, p backup.Placement, m *message.Message) store.Placement {
	subQueue, owner := q.stored.SubQueue(p.Priority), [2]string{q.Record.Vhost, q.Record.Name}
	switch q.messages++; {
	case q.Record.IDsOf != "":
		if tag := dedup.TagOf(uint64(q.ID), p.Priority, p.Seq); tag != 0 {
			if r.newTags[owner] == nil {
				r.newTags[owner] = map[uint32]uint32{}
			}
			r.newTags[owner][tag] = dedup.TagOf(q.stored.ID(), p.Priority, subQueue.Next())
		}
	case q.Record.Journal != "":
		r.renumberImporters(m)
	case q.Record.Name != arguments.ParkedQueue && p.DeliveryState != 0:
		p.DeliveryState = queue.Retag(p.DeliveryState, func(tag uint32) uint32 { return r.newTags[owner][tag] })
	}
	return store.Placement{SubQueue: subQueue, Expires: p.Expires, Transient: p.Transient, DeliveryState: p.DeliveryState}
}

func (r *restoration) renumberImporters(m *message.Message) {
	var numbers []message.Value
	for item := range m.Annotations.Get(annotationImporters).Items() {
		old, _ := item.Int()
		if q := r.byNumber[old]; q != nil {
			numbers = append(numbers, message.Int(q.number()))
		}
	}
	m.Annotations = m.Annotations.With(annotationImporters, message.Array(numbers...))
}

// number is what journal.identify will give for the queue.
func (q *stagedQueue) number() int64 { return cmp.Or(q.Record.Alias, int64(q.stored.ID())) }

// finishStaging does what needs no vhost's lock. The broker that was backed up went on delivering, so any message may have been sent.
func (r *restoration) finishStaging() error {
	r.queues = slices.DeleteFunc(r.queues, func(q *stagedQueue) bool { return q == nil })
	for _, q := range r.queues {
		if q.Record.IDsOf != "" {
			q.ids = &dedup.IDs{}
			if err := q.ids.Restore(q.stored); err != nil {
				return err
			}
			continue
		}
		if q.NextSeq > 0 { // its last messages may have been damaged
			if err := r.keepOffset(q, backup.Placement{Seq: q.NextSeq, Expires: q.lastExpires}); err != nil {
				return err
			}
		}
		for _, sub := range q.stored.SubQueues() {
			r.engine.write(func(tx store.Tx) { tx.MarkDelivered(sub, sub.Next()) })
		}
	}
	return nil
}

func (r *restoration) dropUnlessCommitted() {
	for _, q := range r.queues {
		if q != nil && !r.committed {
			r.engine.write(func(tx store.Tx) { tx.DeleteQueue(q.stored) })
		}
	}
}
