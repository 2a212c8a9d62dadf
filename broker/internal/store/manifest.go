package store

import (
	"bytes"
	"errors"
)

// formatTag opens the content of a manifest after format 1, and is followed by the format, so that
// a repair can do without the header. No content of format 1 begins so: it is a zero written long.
var formatTag = []byte{0x80, 0}

// writeManifest replaces the manifest and gives its size. Everything else depends on this one
// file, so it holds its content twice, and a repair can use either copy.
func (s *Store) writeManifest(snap *snapshot) (int64, error) {
	header := fileHeader{number: uint64(snap.index), format: snap.format}.encode()
	frame := snap.encode(beginFrame(make([]byte, 0, snap.sizeHint)))
	endFrame(frame)
	size := int64(len(header) + 2*len(frame))
	return size, s.reserve.spendOn(size, func() error { return s.folder.replace(manifestName, header, frame, frame) })
}

func (snap *snapshot) encode(out []byte) []byte {
	if snap.format > firstFormat {
		out = append(out, formatTag...)
		out = appendNumbers(out, uint64(snap.format))
	}
	out = appendNumbers(out, uint64(snap.index), snap.term, snap.lastQueueID, snap.lastBacklog, uint64(snap.logFirst))
	out = appendNumbers(out, uint64(len(snap.backlogs)))
	for number, size := range snap.backlogs {
		out = appendNumbers(out, number, uint64(size))
	}
	out = append(appendNumbers(out, uint64(snap.keys)), snap.catalog...)
	out = appendNumbers(out, uint64(len(snap.queues)))
	for _, q := range snap.queues {
		out = appendDefinition(appendNumbers(out, q.id), q.definition)
	}
	out = appendNumbers(out, uint64(len(snap.lanes)))
	for i := range snap.lanes {
		out = snap.lanes[i].encode(out, snap.format)
	}
	return out
}

func (l *laneSnapshot) encode(out []byte, format uint32) []byte {
	out = appendNumbers(appendLane(out, l.lane), l.live.first, l.live.next, l.delivered, l.staleBelow)
	out = appendNumbers(appendTally(out, l.tally), uint64(len(l.live.holes)))
	end := l.live.first
	for _, hole := range l.live.holes {
		out, end = appendNumbers(out, hole.from-end, hole.to-hole.from), hole.to
	}
	out, end = appendNumbers(l.histories.encode(out, format), uint64(len(l.extents))), 0
	for i := range l.extents {
		out, end = l.extents[i].encode(out, end, format), l.extents[i].seqs.to
	}
	return out
}

// logBounds is what a manifest says of the log: it begins with first, and reaches at least known,
// which has that term.
type logBounds struct {
	first, known Index
	term         uint64
}

// loadManifest puts the manifest's state into an empty store.
func (s *Store) loadManifest(salvage *salvage) (logBounds, error) {
	data, err := s.folder.readFile(manifestName)
	if err != nil {
		return logBounds{}, err
	}
	content, err := s.folder.manifestContent(data, salvage)
	if err != nil {
		return logBounds{}, err
	}
	d := &decoder{data: content}
	bounds := s.decodeManifest(d)
	if d.bad || d.more() {
		return logBounds{}, s.folder.damage(manifestName, "it is malformed")
	}
	s.manifestBytes = int64(len(data))
	return bounds, nil
}

// manifestContent checks a manifest's file, and gives one of the two copies in it.
func (f folder) manifestContent(data []byte, salvage *salvage) ([]byte, error) {
	if _, err := f.parseHeader(manifestName, data); salvage.excuse(err) != nil {
		return nil, err
	}
	copies := data[min(fileHeaderSize, len(data)):]
	content, second := splitFrame(copies)
	if content == nil || !bytes.Equal(second, copies[:len(copies)-len(second)]) {
		damage := f.damage(manifestName, "it fails its checksum")
		if content == nil {
			content, _ = splitFrame(copies[len(copies)/2:])
		}
		if salvage.excuse(damage) != nil || content == nil {
			return nil, damage
		}
	}
	return content, nil
}

// decodeManifestHead reads as far as the files that the manifest needs.
func decodeManifestHead(d *decoder) *snapshot {
	head := &snapshot{format: firstFormat, backlogs: map[uint64]int64{}}
	if rest, tagged := bytes.CutPrefix(d.data, formatTag); tagged {
		d.data = rest
		if head.format = uint32(d.number()); head.format <= firstFormat || head.format > LatestFormat {
			d.fail()
		}
	}
	head.index, head.term = Index(d.number()), d.number()
	head.lastQueueID, head.lastBacklog, head.logFirst = d.number(), d.number(), Index(d.number())
	for range d.count() {
		number := d.number()
		head.backlogs[number] = int64(d.number())
		head.lastBacklog = max(head.lastBacklog, number) // or the next file would take the place of one in use
	}
	return head
}

func (s *Store) decodeManifest(d *decoder) logBounds {
	head := decodeManifestHead(d)
	bounds := logBounds{head.logFirst, head.index, head.term}
	s.term, s.lastQueueID, s.compactor.lastBacklog = head.term, head.lastQueueID, head.lastBacklog
	s.setBacklogs(head.backlogs)
	s.format.Store(head.format)
	for range d.count() {
		s.put(string(d.bytes()), d.bytes())
	}
	for range d.count() {
		s.createQueue(d.number(), d.definition())
	}
	for range d.count() {
		q := s.queues[d.number()]
		if q == nil {
			d.fail()
			break
		}
		q.SubQueue(uint8(d.number())).decode(d, head.format)
	}
	if bounds.first == 0 {
		d.fail()
	}
	return bounds
}

func (l *SubQueue) decode(d *decoder, format uint32) {
	l.live = liveSet{first: d.number(), next: d.number()}
	l.delivered, l.staleBelow, l.tally = d.number(), d.number(), d.tally()
	if l.live.first == 0 || l.live.first > l.live.next {
		d.fail()
	}
	end := l.live.first
	for range d.count() {
		hole := d.spanAfter(end, l.live.next)
		l.live.remove(hole)
		end = hole.to
	}
	l.histories.decode(d, format)
	end, l.extents = 0, make([]extent, d.count())
	for i := range l.extents {
		e := d.extent(span{end, l.live.next}, format)
		if e.offset < 0 || e.offset > l.queue.store.backlogs[e.file]-int64(e.size)-int64(e.tableSize) {
			d.fail()
		}
		l.extents[i], end = e, e.seqs.to
	}
}

// spanAfter reads a span that lies between two seqs, as its distance from the lower and its length.
func (d *decoder) spanAfter(low, high uint64) span {
	from := low + d.number()
	to := from + d.number()
	if from < low || to <= from || to > high {
		d.fail()
	}
	return span{from, to}
}

// setBacklogs needs mu.
func (s *Store) setBacklogs(sizes map[uint64]int64) {
	s.backlogs, s.backlogBytes = sizes, 0
	for _, size := range sizes {
		s.backlogBytes += size
	}
}

// checkBacklog makes sure that a backlog file is there, and whole. Its messages are checked as they are read.
func (s *Store) checkBacklog(number uint64) (err error) {
	name := backlogName(number)
	file, err := s.folder.openExpected(name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	size, err := file.Size()
	if err != nil {
		return err
	}
	if size != s.backlogs[number] || size < fileHeaderSize {
		return s.folder.damage(name, "it has %d bytes, and should have %d", size, s.backlogs[number])
	}
	data := make([]byte, fileHeaderSize)
	if _, err := file.ReadAt(data, 0); err != nil {
		return err
	}
	header, err := s.folder.parseHeader(name, data)
	if err == nil && header.number != number {
		return s.folder.damage(name, "it holds another file's content")
	}
	return err
}
