package store

import (
	"errors"
	"io"
	"maps"
	"slices"
	"testing"

	"github.com/warrenmq/warren/broker/internal/store/simfs"
)

// wantOpenOrRepairable requires that a folder can be read whole, if need be after a repair.
func wantOpenOrRepairable(t *testing.T, fs *simfs.FS) {
	t.Helper()
	_, err := readEverything(fs)
	if _, isDamage := errors.AsType[*DamageError](err); isDamage {
		if err = repair("data", testOptions(fs), io.Discard); err == nil {
			_, err = readEverything(fs)
		}
	}
	if err != nil && !errors.Is(err, ErrNewerFormat) {
		t.Fatal(err)
	}
}

func framed(out, payload []byte) []byte {
	start := len(out)
	out = append(beginFrame(out), payload...)
	endFrame(out[start:])
	return out
}

// FuzzFiles overwrites part of any file.
func FuzzFiles(f *testing.F) {
	sample := sampleFolder(f)
	names := slices.Sorted(maps.Keys(sample.files))
	for i := range names {
		f.Add(uint8(i), uint16(30), []byte{0, 0, 0xff}, i%2 == 0)
	}
	f.Fuzz(func(t *testing.T, file uint8, offset uint16, patch []byte, sealed bool) {
		files, name := maps.Clone(sample.files), names[int(file)%len(names)]
		data := slices.Clone(files[name])
		n := copy(data[int(offset)%(len(data)+1):], patch)
		if files[name] = append(data, patch[n:]...); !sealed {
			delete(files, sealName)
		}
		wantOpenOrRepairable(t, simfs.Holding(files))
	})
}

// FuzzRecords adds a batch of two records under good checksums, so that they reach the applier.
func FuzzRecords(f *testing.F) {
	sample := sampleFolder(f)
	name := namesWith(sample.files, segmentSuffix)[1]
	salt, next := order.Uint32(sample.files[name][20:]), Index(order.Uint64(sample.files[sealName][12:])+1)
	delete(sample.files, sealName)
	f.Add([]byte{byte(recordMessage), 0, 0, 0, 0, 'x'}, []byte{byte(recordPlaces), 1, 0, sampleMessages + 1, 0, 0})
	for kind := recordPut; kind <= recordFormat; kind++ {
		f.Add([]byte{byte(kind), 1, 0, 2, 1}, []byte{byte(kind), 1, 0, 2, 1, 1, 20, 0, 0})
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		batch := framed(framed(make([]byte, batchHeaderSize), first), second)
		records := batch[batchHeaderSize:]
		batchHeader{headerBatch, next, 0, uint64(len(records)), checksum(records)}.put(batch, salt)
		wantOpenOrRepairable(t, sample.with(name, slices.Concat(sample.files[name], batch)))
	})
}

// FuzzManifest replaces the manifest's content under good checksums.
func FuzzManifest(f *testing.F) {
	sample := sampleFolder(f)
	content, _ := splitFrame(sample.files[manifestName][fileHeaderSize:])
	f.Add(content)
	f.Fuzz(func(t *testing.T, content []byte) {
		wantOpenOrRepairable(t, sample.with(manifestName, framed(framed(fileHeader{}.encode(), content), content)))
	})
}
