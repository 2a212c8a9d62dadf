package store

import (
	"errors"
	"io"

	"github.com/warrenmq/warren/broker/internal/store/disk"
)

const (
	// Messages in the log are fetched together if that means reading no more than maxGapBytes
	// between two of them, which costs about as much as another system call.
	maxGapBytes   = 4 << 10
	maxFetchBytes = 256 << 10
	// maxScannerFiles is enough for a merge of backlog files never to open one twice.
	maxScannerFiles = 2 * mergeWidth
)

// scanner reads messages from the log and from backlog files, and checks them. The items that it
// yields point into its buffer, and a yield that returns false ends the scan.
type scanner struct {
	store *Store
	// salvage is set in a repair, which goes on past damage.
	salvage *salvage

	buffer []byte
	blocks []block
	files  map[uint64]disk.File
}

// block is where the items from a seq on begin in their extent.
type block struct {
	seq    uint64
	offset uint32
}

func (sc *scanner) scanLog(entries []numberedEntry, yield func(item) bool) error {
	for len(entries) > 0 {
		n, start, end := nearbyEntries(entries)
		sc.buffer = resize(sc.buffer, int(end-start))
		if err := sc.store.readLog(sc.buffer, start); err != nil {
			return err
		}
		for _, e := range entries[:n] {
			record, _ := splitFrame(sc.buffer[e.at-start:][:e.size])
			if record == nil || !isMessage(record[1:]) {
				if err := sc.salvage.excuse(sc.store.logDamage(e.at)); err != nil {
					return err
				}
			} else if !yield(item{e.seq, e.expires, e.transient, record[1:]}) {
				return nil
			}
		}
		entries = entries[n:]
	}
	return nil
}

// nearbyEntries gives how many of the first entries are worth one read, and what that read covers.
func nearbyEntries(entries []numberedEntry) (n int, start, end position) {
	start, end = entries[0].at, entries[0].at
	for _, e := range entries {
		if n > 0 && (e.at-end > maxGapBytes || e.at+position(e.size)-start > maxFetchBytes) {
			break
		}
		n, end = n+1, e.at+position(e.size)
	}
	return n, start, end
}

// scanExtent yields the live messages from a seq on. It reads no block that has none.
func (sc *scanner) scanExtent(e extent, live *liveSet, from uint64, yield func(item) bool) error {
	if err := sc.readTable(e); err != nil {
		return err
	}
	for i, b := range sc.blocks[:len(sc.blocks)-1] {
		next := sc.blocks[i+1]
		if next.seq <= from || live.from(max(from, b.seq)) >= next.seq {
			continue
		}
		offset := e.offset + int64(b.offset)
		data, err := sc.readBacklog(e.file, offset, next.offset-b.offset)
		if err != nil {
			return err
		}
		for len(data) > 0 {
			payload, rest := splitFrame(data)
			d := decoder{data: payload}
			it := d.itemHead()
			it.message = d.data
			if !isMessage(it.message) || it.seq < b.seq || it.seq >= next.seq {
				if err := sc.damaged(e, "the message at byte %d fails its checksum", offset); err != nil {
					return err
				}
			} else if it.seq >= from && live.has(it.seq) && !yield(it) {
				return nil
			}
			data, offset = rest, offset+int64(len(data)-len(rest))
		}
	}
	return nil
}

// readTable sets blocks to those of an extent, and one more that marks their end.
func (sc *scanner) readTable(e extent) error {
	sc.blocks = append(sc.blocks[:0], block{e.seqs.from, 0})
	if e.tableSize > 0 {
		offset := e.offset + int64(e.size)
		data, err := sc.readBacklog(e.file, offset, e.tableSize)
		if err != nil {
			return err
		}
		if table, _ := splitFrame(data); !sc.parseTable(e, table) {
			sc.blocks = sc.blocks[:1]
			if err := sc.damaged(e, "the table at byte %d fails its checksum", offset); err != nil {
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
		if last := sc.blocks[len(sc.blocks)-1]; b.seq <= last.seq || b.offset <= last.offset || b.offset >= e.size {
			return false
		}
		sc.blocks = append(sc.blocks, b)
	}
	return table != nil && !d.bad
}

func (sc *scanner) damaged(e extent, format string, offset int64) error {
	return sc.salvage.excuse(sc.store.folder.damage(backlogName(e.file), format, offset))
}

// readBacklog gives what it could read if the damage is excused.
func (sc *scanner) readBacklog(number uint64, offset int64, size uint32) ([]byte, error) {
	file, err := sc.open(number)
	if err != nil {
		return nil, sc.salvage.excuse(err)
	}
	sc.buffer = resize(sc.buffer, int(size))
	n, err := file.ReadAt(sc.buffer, offset)
	if errors.Is(err, io.EOF) {
		err = sc.salvage.excuse(sc.store.folder.damage(backlogName(number), "it is cut short"))
	}
	return sc.buffer[:n], err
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

func (sc *scanner) closeFiles() {
	for _, file := range sc.files {
		_ = file.Close() // nothing was written
	}
	clear(sc.files)
}
