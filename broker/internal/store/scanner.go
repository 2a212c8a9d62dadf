package store

import (
	"errors"
	"io"

	"github.com/warrenmq/warren/broker/internal/store/disk"
)

const (
	// Messages are fetched together while no more than maxGapBytes lie between two of them, which
	// costs about as much to read as another system call does.
	maxGapBytes   = 4 << 10
	minFetchBytes = 32 << 10
	maxFetchBytes = 256 << 10
	// maxScannerFiles is enough for a merge of backlog files never to open one twice.
	maxScannerFiles = 2 * mergeWidth
)

// scanner reads items from the log and from backlog files, and checks them. The items that it yields
// are valid until the yield returns, and one that returns false ends the scan.
type scanner struct {
	store *Store
	// salvage is set in a repair, which goes on past damage.
	salvage *salvage

	item item
	// itemSize is that of the item's frame in its extent.
	itemSize int
	block    []byte
	blocks   []block
	files    map[uint64]disk.File

	// window has the bytes last fetched for load, which never reads past limit.
	window   []byte
	windowAt location
	limit    int64
}

// block is where the items from a seq on begin in their extent.
type block struct {
	seq    uint64
	offset uint32
}

// scanLog yields items that are yet to be loaded.
func (sc *scanner) scanLog(entries []numberedEntry, yield func(*item) bool) {
	if len(entries) == 0 {
		return
	}
	last := &entries[len(entries)-1]
	sc.limit = int64(last.at) + int64(last.size)
	for i := range entries {
		e := &entries[i]
		sc.item = item{
			seq: e.seq, expires: e.expires, history: e.history, bodySize: e.bodySize, transient: e.transient, shared: e.shared,
			where: location{offset: int64(e.at), size: e.size},
		}
		if !yield(&sc.item) {
			return
		}
	}
}

// load gives an item its message, or finds it lost. A large message gets memory of its own.
func (sc *scanner) load(it *item) error {
	if it.message != nil || it.lost {
		return nil
	}
	frame, err := sc.fetch(it.where)
	if err != nil {
		return err
	}
	payload, _ := splitFrame(frame)
	if it.where.file == 0 && payload != nil {
		payload = payload[1:] // the record's kind
	}
	if isMessage(payload) {
		it.message = payload
		return nil
	}
	it.lost = true
	name, offset := backlogName(it.where.file), it.where.offset
	if it.where.file == 0 {
		name, offset = sc.store.inSegment(position(offset))
	}
	return sc.damaged(name, "message", offset, frame)
}

// fetch reads further ahead the longer the frames that are asked for follow one another.
func (sc *scanner) fetch(frame location) ([]byte, error) {
	if frame.size >= largeMessageBytes {
		return sc.read(make([]byte, frame.size), frame.file, frame.offset)
	}
	size, start := int64(frame.size), frame.offset-sc.windowAt.offset
	if held := int64(len(sc.window)); held > 0 && frame.file == sc.windowAt.file && start >= 0 {
		if start+size <= held {
			return sc.window[start:][:size], nil
		} else if start-held <= maxGapBytes {
			size = max(size, min(max(4*held, minFetchBytes), maxFetchBytes, sc.limit-frame.offset))
		}
	}
	var err error
	sc.windowAt = frame
	if sc.window, err = sc.read(resize(sc.window, int(size)), frame.file, frame.offset); err != nil {
		sc.window = sc.window[:0]
	}
	return sc.window[:min(int(frame.size), len(sc.window))], err
}

// scanExtent yields the live items from a seq on. It reads no block that has none.
func (sc *scanner) scanExtent(e extent, live *liveSet, from uint64, yield func(*item) bool) error {
	if err := sc.readTable(e); err != nil {
		return err
	}
	sc.limit = e.offset
	for i, b := range sc.blocks[:len(sc.blocks)-1] {
		next := sc.blocks[i+1]
		if next.seq <= from || live.from(max(from, b.seq)) >= next.seq {
			continue
		}
		wanted := func(it *item) bool { return it.seq < from || !live.has(it.seq) || yield(it) }
		if more, err := sc.scanBlock(&e, b, next, live, wanted); err != nil || !more {
			return err
		}
	}
	return nil
}

func (sc *scanner) scanBlock(e *extent, b, next block, live *liveSet, yield func(*item) bool) (more bool, err error) {
	start, size := e.offset+int64(b.offset), int(next.offset-b.offset)
	if sc.block, err = sc.read(resize(sc.block, size), e.file, start); err != nil {
		return false, err
	}
	for at, seqs := 0, (span{b.seq, next.seq}); at < size; {
		data := sc.block[min(at, len(sc.block)):]
		if payload, rest := splitFrame(data); sc.item.parse(payload, e) && seqs.has(sc.item.seq) {
			sc.itemSize = len(data) - len(rest)
			at, seqs.from = at+sc.itemSize, sc.item.seq+1
			if !yield(&sc.item) {
				return false, nil
			}
			continue
		}
		skipped, resumesWith := nextIntactItem(data, e, seqs)
		if err := sc.damaged(backlogName(e.file), "message", start+int64(at), data[:skipped]); err != nil {
			return false, err
		}
		for seq := live.from(seqs.from); seq < resumesWith; seq = live.from(seq + 1) {
			if sc.item = e.lostItem(seq); !yield(&sc.item) {
				return false, nil
			}
		}
		if skipped == len(data) {
			break
		}
		at += skipped
	}
	return true, nil
}

// nextIntactItem looks past a damaged frame, whose length cannot be trusted. Without a find it gives the ends.
func nextIntactItem(data []byte, e *extent, seqs span) (offset int, seq uint64) {
	for offset = 1; offset+frameHeaderSize < len(data); offset++ {
		// The seq comes first, since a checksum at every byte would take too long.
		if d := (decoder{data: data[offset+frameHeaderSize:]}); !seqs.has(d.number()) {
			continue
		}
		var it item
		if payload, _ := splitFrame(data[offset:]); it.parse(payload, e) {
			return offset, it.seq
		}
	}
	return len(data), seqs.to
}

// readTable sets blocks to those of an extent, and one more that marks their end.
func (sc *scanner) readTable(e extent) (err error) {
	sc.blocks = append(sc.blocks[:0], block{e.seqs.from, 0})
	if e.tableSize > 0 {
		offset := e.offset + int64(e.size)
		if sc.block, err = sc.read(resize(sc.block, int(e.tableSize)), e.file, offset); err != nil {
			return err
		}
		if table, _ := splitFrame(sc.block); !sc.parseTable(e, table) {
			sc.blocks = sc.blocks[:1]
			if err := sc.damaged(backlogName(e.file), "table", offset, sc.block); err != nil {
				return err
			}
		}
	}
	sc.blocks = append(sc.blocks, block{e.seqs.to, e.size})
	return nil
}

func (sc *scanner) parseTable(e extent, table []byte) bool {
	d := decoder{data: table}
	for d.more() {
		b := block{e.seqs.from + d.number(), uint32(d.number())}
		last := sc.blocks[len(sc.blocks)-1]
		if b.seq <= last.seq || b.seq >= e.seqs.to || b.offset <= last.offset || b.offset >= e.size {
			return false
		}
		sc.blocks = append(sc.blocks, b)
	}
	return table != nil && !d.bad
}

// damaged gives nil if the scan may go on.
func (sc *scanner) damaged(name, part string, offset int64, data []byte) error {
	damage := sc.store.folder.damage(name, "the %s at byte %d fails its checksum", part, offset)
	if sc.salvage != nil {
		return sc.salvage.excuse(damage)
	}
	return sc.store.setAside(damage, offset, data)
}

// read fills a buffer from a backlog file or the log. In a repair it gives as much as there is.
func (sc *scanner) read(into []byte, number uint64, offset int64) ([]byte, error) {
	if number == 0 {
		return into, sc.store.readLog(into, position(offset))
	}
	file, err := sc.open(number)
	if err != nil {
		return nil, sc.salvage.excuse(err)
	}
	n, err := file.ReadAt(into, offset)
	if errors.Is(err, io.EOF) {
		err = sc.salvage.excuse(sc.store.folder.damage(backlogName(number), "it is cut short"))
	}
	return into[:n], err
}

func (sc *scanner) open(number uint64) (disk.File, error) {
	if file := sc.files[number]; file != nil {
		return file, nil
	}
	if len(sc.files) >= maxScannerFiles {
		sc.closeFiles()
	}
	file, err := sc.store.folder.openExpected(backlogName(number))
	if err != nil {
		return nil, err
	}
	if sc.files == nil {
		sc.files = map[uint64]disk.File{}
	}
	sc.files[number] = file
	return file, nil
}

// closeFiles also forgets the window, so that the scanner can serve another store.
func (sc *scanner) closeFiles() {
	for _, file := range sc.files {
		_ = file.Close() // nothing was written
	}
	clear(sc.files)
	sc.window = sc.window[:0]
}
