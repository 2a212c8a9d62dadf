package amqp091

import (
	"encoding/binary"
	"strings"
	"unicode/utf8"

	"github.com/warrenmq/warren/broker/internal/message"
)

// decoder reads a method's fields in place. After an error it gives zeroes, so callers check only once, with finish.
type decoder struct {
	data []byte
	err  error
}

var (
	errTruncated = newException(frameError, "a method frame is cut short")
	errTooLong   = newException(frameError, "a method frame is longer than its fields")
	zeroes       [8]byte
)

func (d *decoder) take(n int) []byte {
	if n > len(d.data) {
		d.data, d.err = nil, errTruncated
		return zeroes[:min(n, len(zeroes))]
	}
	taken := d.data[:n:n]
	d.data = d.data[n:]
	return taken
}

func (d *decoder) octet() uint8     { return d.take(1)[0] }
func (d *decoder) short() uint16    { return binary.BigEndian.Uint16(d.take(2)) }
func (d *decoder) long() uint32     { return binary.BigEndian.Uint32(d.take(4)) }
func (d *decoder) longLong() uint64 { return binary.BigEndian.Uint64(d.take(8)) }
func (d *decoder) bits() bits       { return bits(d.octet()) }

func (d *decoder) shortBytes() []byte { return d.take(int(d.octet())) }
func (d *decoder) longBytes() []byte  { return d.take(int(min(d.long(), offeredFrameMax+1))) }

func (d *decoder) shortString() string {
	text := d.shortBytes()
	if !utf8.Valid(text) {
		d.err = newException(frameError, "%q is not valid UTF-8", text)
	}
	return string(text)
}

var lineBreaks = strings.NewReplacer("\n", "", "\r", "")

// name reads the name of a queue or an exchange, from which RabbitMQ strips line breaks.
func (d *decoder) name() string { return lineBreaks.Replace(d.shortString()) }

// skipTicket passes over the reserved field that starts most methods.
func (d *decoder) skipTicket() { d.take(2) }

func (d *decoder) table() message.Table {
	table := message.Table(d.longBytes())
	if d.err != nil {
		return nil
	}
	if err := table.Validate(); err != nil {
		d.err = newException(frameError, "%v", err)
		return nil
	}
	return table
}

func (d *decoder) finish() error {
	if d.err == nil && len(d.data) > 0 {
		return errTooLong
	}
	return d.err
}

// bits is a method's run of flags.
type bits uint8

func (b bits) has(position int) bool { return b>>position&1 != 0 }
