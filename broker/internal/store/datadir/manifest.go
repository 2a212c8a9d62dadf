package datadir

import (
	"bytes"

	"github.com/warrenmq/warren/broker/internal/store/format"
)

// WriteManifest replaces the manifest, if need be with room from the reserve, and gives its size.
// Everything else depends on this one file, so it holds its content twice, and a repair can use either copy.
func (d *Dir) WriteManifest(m *format.Manifest, sizeHint int64, reserve *Reserve) (int64, error) {
	header := format.FileHeader{Number: uint64(m.Index), Version: m.Version}.Encode()
	frame := m.Append(format.BeginFrame(make([]byte, 0, sizeHint)))
	format.EndFrame(frame)
	size := int64(len(header) + 2*len(frame))
	return size, reserve.SpendOn(size, func() error { return d.Replace(Manifest, header, frame, frame) })
}

// ReadManifest gives the manifest, and the size of its file.
func (d *Dir) ReadManifest() (*format.Manifest, int64, error) {
	file, content, err := d.ReadManifestFile()
	if err != nil {
		return nil, 0, err
	}
	m, ok := format.ParseManifest(content)
	if !ok {
		return nil, 0, d.Damage(Manifest, "it is malformed")
	}
	return m, int64(len(file)), nil
}

// ReadManifestFile checks the manifest's file, and gives all of it and one of the two copies in it.
func (d *Dir) ReadManifestFile() (file, content []byte, err error) {
	if file, err = d.ReadFile(Manifest); err != nil {
		return nil, nil, err
	}
	if _, err := d.ParseHeader(Manifest, file); d.Tolerate(err) != nil {
		return nil, nil, err
	}
	copies := file[min(format.FileHeaderSize, len(file)):]
	content, second := format.SplitFrame(copies)
	if content == nil || !bytes.Equal(second, copies[:len(copies)-len(second)]) {
		damage := d.Damage(Manifest, "it fails its checksum")
		if content == nil {
			content, _ = format.SplitFrame(copies[len(copies)/2:])
		}
		if d.Tolerate(damage) != nil || content == nil {
			return nil, nil, damage
		}
	}
	return file, content, nil
}
