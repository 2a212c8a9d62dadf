package store

import (
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"slices"
	"testing"

	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
)

// wantOpenOrRepairable requires that a folder can be read whole, if need be after a repair.
func wantOpenOrRepairable(t *testing.T, fs *simfs.FS) {
	t.Helper()
	_, err := readEverything(fs)
	if _, isDamage := errors.AsType[*datadir.DamageError](err); isDamage {
		if err = Repair("data", testOptions(fs), io.Discard); err == nil {
			_, err = readEverything(fs)
		}
	}
	if err != nil && !errors.Is(err, format.ErrNewer) {
		t.Fatal(err)
	}
}

func framed(out, payload []byte) []byte {
	start := len(out)
	out = append(format.BeginFrame(out), payload...)
	format.EndFrame(out[start:])
	return out
}

// FuzzFiles overwrites part of any file.
func FuzzFiles(f *testing.F) {
	sample := sampleFolder(f)
	names := slices.Sorted(maps.Keys(sample.files))
	for i := range names {
		f.Add(uint8(i), uint16(30), []byte{0, 0, 0xff}, i%2 == 0)
	}
	f.Fuzz(func(t *testing.T, file uint8, offset uint16, patch []byte, cleanShutdown bool) {
		files, name := maps.Clone(sample.files), names[int(file)%len(names)]
		data := slices.Clone(files[name])
		n := copy(data[int(offset)%(len(data)+1):], patch)
		if files[name] = append(data, patch[n:]...); !cleanShutdown {
			delete(files, datadir.CleanShutdown)
		}
		wantOpenOrRepairable(t, simfs.Holding(files))
	})
}

// FuzzRecords adds a batch of two records under good checksums, so that they reach the applier.
func FuzzRecords(f *testing.F) {
	sample := sampleFolder(f)
	name := namesWith(sample.files, datadir.SegmentSuffix)[1]
	salt, next := binary.LittleEndian.Uint32(sample.files[name][20:]), Index(binary.LittleEndian.Uint64(sample.files[datadir.CleanShutdown][12:])+1)
	delete(sample.files, datadir.CleanShutdown)
	f.Add([]byte{byte(format.RecordMessage), 0, 0, 0, 0, 'x'}, []byte{byte(format.RecordPlacements), 1, 0, sampleMessages + 1, 0, 0})
	for kind := format.RecordPut; kind <= format.RecordVersion; kind++ {
		f.Add([]byte{byte(kind), 1, 0, 2, 1}, []byte{byte(kind), 1, 0, 2, 1, 1, 20, 0, 0})
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		batch := framed(framed(make([]byte, format.BatchHeaderSize), first), second)
		records := batch[format.BatchHeaderSize:]
		format.BatchHeader{Kind: format.HeaderBatch, Index: next, Size: uint64(len(records)), Checksum: format.Checksum(records)}.Put(batch, salt)
		wantOpenOrRepairable(t, sample.with(name, slices.Concat(sample.files[name], batch)))
	})
}

// FuzzManifest replaces the manifest's content under good checksums.
func FuzzManifest(f *testing.F) {
	sample := sampleFolder(f)
	content, _ := format.SplitFrame(sample.files[datadir.Manifest][format.FileHeaderSize:])
	f.Add(content)
	f.Fuzz(func(t *testing.T, content []byte) {
		wantOpenOrRepairable(t, sample.with(datadir.Manifest, framed(framed(format.FileHeader{}.Encode(), content), content)))
	})
}
