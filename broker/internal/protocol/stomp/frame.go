package stomp

import (
	"bytes"
	"strconv"

	"github.com/warrenmq/warren/broker/internal/message"
)

const (
	// maxHeadBytes limits a frame's command and headers together.
	maxHeadBytes = 64 << 10
	maxHeaders   = 256
	// maxIDBytes limits the names that a client gives its subscriptions, transactions and temporary queues.
	maxIDBytes = 255
)

// version is the minor version of STOMP 1.
type version uint8

func (v version) String() string { return "1." + strconv.Itoa(int(v)) }

type header struct{ name, value []byte }

// frame points into the bytes that it was parsed from.
type frame struct {
	command []byte
	headers []header // each name once
	body    []byte
	memory  *message.Memory // where a body lies that was copied out of the read buffer
}

func (f *frame) get(name string) (value []byte, present bool) {
	for _, h := range f.headers {
		if string(h.name) == name {
			return h.value, true
		}
	}
	return nil, false
}

func (f *frame) text(name string) string {
	value, _ := f.get(name)
	return string(value)
}

// receipt is nil unless the frame asks for one.
func (f *frame) receipt() []byte {
	id, _ := f.get("receipt")
	return id
}

// flag reads a header that is true or false.
func (f *frame) flag(name string, absent bool) bool {
	if value, present := f.get(name); present {
		return bytes.EqualFold(value, []byte("true"))
	}
	return absent
}

// clone copies the command and the headers, but not the body.
func (f *frame) clone() *frame {
	copied := &frame{command: bytes.Clone(f.command), headers: make([]header, len(f.headers))}
	for i, h := range f.headers {
		copied.headers[i] = header{bytes.Clone(h.name), bytes.Clone(h.value)}
	}
	return copied
}

// parseHead reads a command and its headers, and gives their size, which is zero if they are not all there yet.
func (f *frame) parseHead(data []byte, v version) (size int, err error) {
	f.command, f.headers, f.body = nil, f.headers[:0], nil
	for rest, lines := data[:min(len(data), maxHeadBytes)], 0; ; lines++ {
		line, after, whole := bytes.Cut(rest, []byte{'\n'})
		switch {
		case bytes.IndexByte(line, 0) >= 0:
			return 0, fatalError("Bad frame", "a frame ends before the blank line after its headers")
		case !whole && len(data) >= maxHeadBytes:
			return 0, fatalError("Frame too big", "a frame's headers are over the limit of %d bytes", maxHeadBytes)
		case !whole:
			return 0, nil
		}
		size, rest = size+len(line)+1, after
		switch line = bytes.TrimSuffix(line, []byte{'\r'}); {
		case len(line) == 0:
			return size, nil
		case f.command == nil:
			f.command = line
		case lines > maxHeaders:
			return 0, fatalError("Frame too big", "a frame has more than %d headers", maxHeaders)
		default:
			if err := f.addHeader(line, v); err != nil {
				return 0, err
			}
		}
	}
}

func (f *frame) addHeader(line []byte, v version) (err error) {
	name, value, found := bytes.Cut(line, []byte{':'})
	if !found {
		return fatalError("Bad frame", "a header of a %.20s frame has no colon", f.command)
	}
	if v > 0 && bytes.IndexByte(line, '\\') >= 0 {
		if name, err = unescape(name, v); err != nil {
			return err
		}
		if value, err = unescape(value, v); err != nil {
			return err
		}
	}
	for _, earlier := range f.headers {
		if bytes.Equal(earlier.name, name) {
			return nil
		}
	}
	f.headers = append(f.headers, header{name, value})
	return nil
}

func unescape(text []byte, v version) ([]byte, error) {
	plain := make([]byte, 0, len(text))
	for {
		before, after, found := bytes.Cut(text, []byte{'\\'})
		if plain = append(plain, before...); !found {
			return plain, nil
		}
		letter := after[:min(len(after), 1)]
		at := bytes.Index([]byte(escapeLetters[v]), letter)
		if at < 0 || len(letter) == 0 {
			return nil, fatalError("Bad frame", `a header has the escape \%s, which STOMP %v does not define`, letter, v)
		}
		plain, text = append(plain, escaped[at]), after[1:]
	}
}

// escaped has the bytes that are written as a backslash and the letter at the same place in escapeLetters.
const escaped = "\n:\\\r"

var escapeLetters = [...]string{1: `nc\`, 2: `nc\r`}

// appendHeader appends a header line. STOMP 1.0 has no escapes, and no version has one for a zero
// byte: what would break the frame is still written with a backslash.
func appendHeader[N, V ~[]byte | ~string](out []byte, v version, name N, value V) []byte {
	out = append(appendEscaped(out, max(v, 1), name), ':')
	return append(appendEscaped(out, v, value), '\n')
}

func appendEscaped[T ~[]byte | ~string](out []byte, v version, text T) []byte {
	for i := range len(text) {
		switch b := text[i]; {
		case b == '\n':
			out = append(out, `\n`...)
		case b == 0:
			out = appendEscaped(out, v, `\0`)
		case b == ':' && v > 0:
			out = append(out, `\c`...)
		case b == '\\' && v > 0:
			out = append(out, `\\`...)
		case b == '\r' && v > 1:
			out = append(out, `\r`...)
		default:
			out = append(out, b)
		}
	}
	return out
}

// appendFrame appends a whole frame. The headers are names and values in turn.
func appendFrame(out []byte, v version, command, body string, headers ...string) []byte {
	out = append(append(out, command...), '\n')
	for i := 0; i < len(headers); i += 2 {
		out = appendHeader(out, v, headers[i], headers[i+1])
	}
	return append(append(append(out, '\n'), body...), frameEnd...)
}

// frameEnd has a line break after the zero, as RabbitMQ's frames do.
const frameEnd = "\x00\n"

// sentFrameSize measures the frame or heart-beat at the start of what the broker sends. It is zero if that is not all there.
func sentFrameSize(data []byte) int {
	if data[0] == '\n' {
		return 1
	}
	head, _, whole := bytes.Cut(data, []byte("\n\n"))
	size := len(head) + len("\n\n"+frameEnd)
	if _, rest, hasBody := bytes.Cut(head, []byte("\ncontent-length:")); hasBody {
		digits, _, _ := bytes.Cut(rest, []byte{'\n'})
		length, _ := strconv.Atoi(string(digits)) // the broker wrote it
		size += length
	}
	if !whole || size > len(data) {
		return 0
	}
	return size
}
