package amqp091

import (
	"bytes"
	"net"
	"testing"
	"time"
)

// scriptedSocket says what it is given, and discards what it is told.
type scriptedSocket struct {
	net.Conn
	script *bytes.Reader
}

func (s scriptedSocket) Read(into []byte) (int, error) { return s.script.Read(into) }
func (scriptedSocket) Write(data []byte) (int, error)  { return len(data), nil }
func (scriptedSocket) SetReadDeadline(time.Time) error { return nil }
func (scriptedSocket) Close() error                    { return nil }

func FuzzClient(f *testing.F) {
	greeting := encoder{}.methodFrame(0, connectionStart, nil).methodFrame(0, connectionTune, encoder{}.short(0).long(minFrameMax).short(0)).
		methodFrame(0, connectionOpenOK, nil).methodFrame(1, channelOpenOK, nil)
	content := append(encoder{}.frameHeader(frameContentHeader, 1, contentHeaderBytes+2).long(classBasic<<16).longLong(1).short(0), frameEnd)
	content = append(content.frameHeader(frameContentBody, 1, 1), 'x', frameEnd)
	for _, rest := range []encoder{
		append(encoder{}.methodFrame(1, basicDeliver, encoder{}.shortString("t").longLong(1).flag(false).shortString("x").shortString("k")), content...),
		append(encoder{}.methodFrame(1, basicReturn, encoder{}.short(312).shortString("").shortString("x").shortString("k")), content...),
		encoder{}.methodFrame(1, basicNack, encoder{}.longLong(1).flag(true)).methodFrame(0, connectionBlocked, encoder{}.shortString("r")),
		encoder{}.methodFrame(1, channelClose, closeArguments(&exception{code: notFound})),
	} {
		f.Add(append(bytes.Clone(greeting), rest...))
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		c, err := NewClient(scriptedSocket{script: bytes.NewReader(script)}, Login{Heartbeat: time.Hour})
		if err != nil {
			return
		}
		defer c.Close()
		for err == nil {
			var e Event
			if e, err = c.Next(); err != nil {
				return
			}
			var read uint64
			if err = c.ReadBody(e.BodySize, func(part []byte) { read += uint64(len(part)) }); err == nil && read != e.BodySize {
				t.Fatalf("a body of %d bytes was read as %d", e.BodySize, read)
			}
		}
	})
}
