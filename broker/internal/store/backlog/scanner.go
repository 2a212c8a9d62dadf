package backlog

import (
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/disk"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/seqset"
	"github.com/warrenmq/warren/broker/internal/store/wal"
)

const (
	// Messages are fetched together while no more than maxGapBytes lie between two of them, which
	// costs about as much to read as another system call does.
	maxGapBytes   = 4 << 10
	minFetchBytes = 32 << 10
	maxFetchBytes = 256 << 10
	// maxOpenFiles is enough for a merge of backlog files never to open one twice.
	maxOpenFiles = 2 * mergeWidth
)

// Source is where a Scanner reads.
type Source struct {
	Dir *datadir.Dir
	Log *wal.Log
	// SetAside is given the bytes that fail a checksum, outside a repair. If it gives nil, the scan goes on.
	SetAside func(damage error, offset int64, data []byte) error
}

// Scanner reads a sub-queue's entries from backlog files and from the log, and checks them. An entry
// is valid until its yield returns, and a yield that returns false ends the scan.
type Scanner struct {
	Source *Source
	// Wanted, unless it is zero, is about how many more bytes of messages the caller will load.
	Wanted int

	entry format.QueueEntry
	// entrySize is that of the entry's frame in its extent.
	entrySize int
	block     []byte
	blocks    []block
	files     map[uint64]disk.File

	// window has the bytes last fetched for Load, which never reads past limit.
	window   []byte
	windowAt format.Location
	limit    int64
}

// block is where the entries from a seq on begin in their extent.
type block struct {
	seq    uint64
	offset uint32
}

// BufferBytes gives the memory that the scanner keeps for its next block.
func (sc *Scanner) BufferBytes() int { return cap(sc.block) }

// ScanLog yields entries that are yet to be loaded.
func (sc *Scanner) ScanLog(refs []wal.NumberedRef, yield func(*format.QueueEntry) bool) {
	sc.limit = int64(wal.EndOf(refs))
	for i := range refs {
		r := &refs[i]
		sc.entry = format.QueueEntry{
			Seq: r.Seq, Expires: r.Expires, DeliveryState: r.DeliveryState, BodySize: r.BodySize, Transient: r.Transient, Shared: r.Shared,
			Where: format.Location{Offset: int64(r.At), Size: r.Size},
		}
		if !yield(&sc.entry) {
			return
		}
	}
}

// Load gives an entry its message, or finds it lost. A large message gets memory of its own.
func (sc *Scanner) Load(e *format.QueueEntry) error {
	if e.Message != nil || e.Lost {
		return nil
	}
	frame, err := sc.fetch(e.Where)
	if err != nil {
		return err
	}
	payload, _ := format.SplitFrame(frame)
	if (e.Where.File == 0 || format.IsKept(e.Where.File)) && payload != nil {
		payload = payload[1:] // the record's kind
	}
	d := format.Decoder{Data: payload}
	if d.SkipMessage(); !d.Failed {
		e.Message = payload
		return nil
	}
	e.Lost = true
	name, offset := datadir.BacklogName(e.Where.File), e.Where.Offset
	if e.Where.File == 0 {
		name, offset = sc.Source.Log.Locate(wal.Position(offset))
	}
	return sc.damaged(name, "message", offset, frame)
}

// LoadBefore is Load for an entry that another scanner has yielded. It reads ahead no further than limit.
func (sc *Scanner) LoadBefore(e *format.QueueEntry, limit int64) error {
	sc.limit = limit
	return sc.Load(e)
}

// fetch reads further ahead the longer the frames that are asked for follow one another.
func (sc *Scanner) fetch(frame format.Location) ([]byte, error) {
	if frame.Size >= LargeMessageBytes {
		return sc.read(make([]byte, frame.Size), frame.File, frame.Offset)
	}
	size, start := int64(frame.Size), frame.Offset-sc.windowAt.Offset
	if held := int64(len(sc.window)); held > 0 && frame.File == sc.windowAt.File && start >= 0 {
		if start+size <= held {
			return sc.window[start:][:size], nil
		} else if start-held <= maxGapBytes {
			size = max(size, min(max(4*held, minFetchBytes), maxFetchBytes, sc.limit-frame.Offset))
			if sc.Wanted > 0 {
				size = min(size, int64(frame.Size)+int64(sc.Wanted))
			}
		}
	}
	var err error
	sc.windowAt = frame
	if sc.window, err = sc.read(disk.Resize(sc.window, int(size)), frame.File, frame.Offset); err != nil {
		sc.window = sc.window[:0]
	}
	return sc.window[:min(int(frame.Size), len(sc.window))], err
}

// ScanExtent yields the live entries from a seq on. It reads no block that has none.
func (sc *Scanner) ScanExtent(x format.Extent, live *seqset.Set, from uint64, yield func(*format.QueueEntry) bool) error {
	if err := sc.readTable(x); err != nil {
		return err
	}
	sc.limit = x.Offset
	for i, b := range sc.blocks[:len(sc.blocks)-1] {
		next := sc.blocks[i+1]
		if next.seq <= from || live.Seek(max(from, b.seq)) >= next.seq {
			continue
		}
		wanted := func(e *format.QueueEntry) bool { return e.Seq < from || !live.Has(e.Seq) || yield(e) }
		if more, err := sc.scanBlock(&x, b, next, live, wanted); err != nil || !more {
			return err
		}
	}
	return nil
}

func (sc *Scanner) scanBlock(x *format.Extent, b, next block, live *seqset.Set, yield func(*format.QueueEntry) bool) (more bool, err error) {
	start, size := x.Offset+int64(b.offset), int(next.offset-b.offset)
	if sc.block, err = sc.read(disk.Resize(sc.block, size), x.File, start); err != nil {
		return false, err
	}
	for at, seqs := 0, seqset.Between(b.seq, next.seq); at < size; {
		data := sc.block[min(at, len(sc.block)):]
		if payload, rest := format.SplitFrame(data); sc.entry.Parse(payload, x) && seqs.Has(sc.entry.Seq) {
			sc.entrySize = len(data) - len(rest)
			at, seqs.From = at+sc.entrySize, sc.entry.Seq+1
			if !yield(&sc.entry) {
				return false, nil
			}
			continue
		}
		skipped, resumesWith := nextIntactEntry(data, x, seqs)
		if err := sc.damaged(datadir.BacklogName(x.File), "message", start+int64(at), data[:skipped]); err != nil {
			return false, err
		}
		for seq := live.Seek(seqs.From); seq < resumesWith; seq = live.Seek(seq + 1) {
			if sc.entry = lostEntry(x, seq); !yield(&sc.entry) {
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

// lostEntry stands for an entry that cannot be read. If it may have been transient it counts as that,
// since the opposite mistake would make the next restart subtract it from the totals a second time.
func lostEntry(x *format.Extent, seq uint64) format.QueueEntry {
	mayHaveBeenTransient := x.Transient > 0 || uint64(x.Messages) < x.Seqs.To-x.Seqs.From
	return format.QueueEntry{Seq: seq, Lost: true, Transient: mayHaveBeenTransient, BodySize: uint32(x.BodyBytes / uint64(max(x.Messages, 1)))}
}

// nextIntactEntry looks past a damaged frame, whose length cannot be trusted. Without a find it gives
// the end of data and of seqs.
func nextIntactEntry(data []byte, x *format.Extent, seqs seqset.Range) (offset int, seq uint64) {
	for offset = 1; offset+format.FrameHeaderSize < len(data); offset++ {
		// The seq is checked first, since a checksum at every byte would take too long.
		if d := (format.Decoder{Data: data[offset+format.FrameHeaderSize:]}); !seqs.Has(d.Number()) {
			continue
		}
		var e format.QueueEntry
		if payload, _ := format.SplitFrame(data[offset:]); e.Parse(payload, x) {
			return offset, e.Seq
		}
	}
	return len(data), seqs.To
}

// readTable sets blocks to those of an extent, and one more that marks their end.
func (sc *Scanner) readTable(x format.Extent) (err error) {
	sc.blocks = append(sc.blocks[:0], block{x.Seqs.From, 0})
	if x.TableSize > 0 {
		offset := x.Offset + int64(x.Size)
		if sc.block, err = sc.read(disk.Resize(sc.block, int(x.TableSize)), x.File, offset); err != nil {
			return err
		}
		if table, _ := format.SplitFrame(sc.block); !sc.parseTable(x, table) {
			sc.blocks = sc.blocks[:1]
			if err := sc.damaged(datadir.BacklogName(x.File), "table", offset, sc.block); err != nil {
				return err
			}
		}
	}
	sc.blocks = append(sc.blocks, block{x.Seqs.To, x.Size})
	return nil
}

func (sc *Scanner) parseTable(x format.Extent, table []byte) bool {
	d := format.Decoder{Data: table}
	for d.More() {
		b := block{x.Seqs.From + d.Number(), uint32(d.Number())}
		last := sc.blocks[len(sc.blocks)-1]
		if b.seq <= last.seq || b.seq >= x.Seqs.To || b.offset <= last.offset || b.offset >= x.Size {
			return false
		}
		sc.blocks = append(sc.blocks, b)
	}
	return table != nil && !d.Failed
}

// damaged gives nil if the scan may go on.
func (sc *Scanner) damaged(name, part string, offset int64, data []byte) error {
	dir := sc.Source.Dir
	if damage := dir.Tolerate(dir.Damage(name, "the %s at byte %d fails its checksum", part, offset)); damage != nil {
		return sc.Source.SetAside(damage, offset, data)
	}
	return nil
}

// read fills a buffer from a backlog file or the log. In a repair it gives as much as there is.
func (sc *Scanner) read(into []byte, number uint64, offset int64) ([]byte, error) {
	if number == 0 {
		return into, sc.Source.Log.ReadAt(into, wal.Position(offset))
	}
	dir := sc.Source.Dir
	file, err := sc.open(number)
	if err != nil {
		return nil, dir.Tolerate(err)
	}
	n, err := file.ReadAt(into, offset)
	if errors.Is(err, io.EOF) {
		err = dir.Tolerate(dir.Damage(datadir.BacklogName(number), "it is cut short"))
	}
	return into[:n], err
}

func (sc *Scanner) open(number uint64) (disk.File, error) {
	if file := sc.files[number]; file != nil {
		return file, nil
	}
	if len(sc.files) >= maxOpenFiles {
		sc.closeFiles()
	}
	file, err := sc.Source.Dir.OpenExpected(datadir.BacklogName(number))
	if err != nil {
		return nil, err
	}
	if sc.files == nil {
		sc.files = map[uint64]disk.File{}
	}
	sc.files[number] = file
	return file, nil
}

func (sc *Scanner) closeFiles() {
	for _, file := range sc.files {
		_ = file.Close() // nothing was written
	}
	clear(sc.files)
	sc.window = sc.window[:0]
}

// Close keeps only the buffers, so the scanner can be given another Source.
func (sc *Scanner) Close() {
	sc.closeFiles()
	sc.Source, sc.entry, sc.Wanted = nil, format.QueueEntry{}, 0
}

// CheckFiles makes sure that a manifest's backlog files are there, with their sizes. Their messages are
// checked as they are read, so a long queue does not slow a start.
func CheckFiles(dir *datadir.Dir, sizes map[uint64]int64) error {
	for _, number := range slices.Sorted(maps.Keys(sizes)) {
		if err := dir.Tolerate(checkFile(dir, datadir.BacklogName(number), sizes[number])); err != nil {
			return err
		}
	}
	return nil
}

func checkFile(dir *datadir.Dir, name string, wantSize int64) (err error) {
	file, err := dir.OpenExpected(name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	size, err := file.Size()
	if err != nil {
		return err
	}
	if size != wantSize || size < format.FileHeaderSize {
		return dir.Damage(name, "it has %d bytes, and should have %d", size, wantSize)
	}
	header := make([]byte, format.FileHeaderSize)
	if _, err = file.ReadAt(header, 0); err == nil {
		_, err = dir.ParseNumberedHeader(name, header)
	}
	return err
}
