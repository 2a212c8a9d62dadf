package raw

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net"
	"strconv"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
)

// STOMP is a connection that has logged in with STOMP 1.2.
type STOMP struct{ *conn }

// OpenSTOMP logs in over the socket, which it closes on failure.
func OpenSTOMP(socket net.Conn, user, password string) (STOMP, error) {
	c := STOMP{&conn{dialect: dialect{cutSTOMP, appendAck, quote}, socket: socket}}
	return c, c.call(fmt.Appendf(nil, "CONNECT\naccept-version:1.2\nhost:/\nlogin:%s\npasscode:%s\n\n\x00", user, password), 1, reply)
}

// Publisher gives the connection over to sending. With confirms, each message is persistent and asks for a receipt.
func (c STOMP) Publisher(m Message, confirms bool) (flow.Publisher, error) {
	head := fmt.Appendf(nil, "SEND\ndestination:/amq/queue/%s\ncontent-length:%d\n", m.Key, m.Size)
	fromBody := make([]byte, m.Size+1) // A zero byte ends the frame.
	if !confirms {
		return c.publisher(append(head, '\n'), fromBody, nil), nil
	}
	const receipt = "00000000\n\n"
	return c.publisher(append(head, "persistent:true\nreceipt:"+receipt...), fromBody, func(head []byte, sequence uint64) {
		var number [4]byte
		binary.BigEndian.PutUint32(number[:], uint32(sequence))
		hex.Encode(head[len(head)-len(receipt):], number[:])
	}), nil
}

// Consumer gives the connection over to one subscription. With a prefetch each message is acked
// singly, and without one the broker expects no ack.
func (c STOMP) Consumer(queues []string, prefetch int) (flow.Consumer, error) {
	request := fmt.Appendf(nil, "SUBSCRIBE\nid:0\ndestination:/amq/queue/%s\nreceipt:0\n", queues[0])
	if prefetch > 0 {
		request = fmt.Appendf(request, "ack:client-individual\nprefetch-count:%d\n", prefetch)
	}
	return c, c.call(append(request, "\n\x00"...), 1, confirm)
}

func appendAck(out, id []byte) []byte {
	return append(append(append(out, "ACK\nid:"...), id...), "\n\n\x00"...)
}

func cutSTOMP(data []byte) (f frame, size int) {
	command, rest, _ := bytes.Cut(bytes.TrimLeft(data, "\n"), []byte{'\n'})
	length := 0
	for {
		line, after, whole := bytes.Cut(rest, []byte{'\n'})
		if rest = after; !whole {
			return f, 0
		} else if len(line) == 0 {
			break
		}
		if id, found := bytes.CutPrefix(line, []byte("ack:")); found {
			f.id = id
		} else if digits, found := bytes.CutPrefix(line, []byte("content-length:")); found {
			length, _ = strconv.Atoi(string(digits)) // a wrong length fails the check of the body
		}
	}
	if length >= len(rest) {
		return f, 0
	}
	switch f.body = rest[:length]; string(command) {
	case "CONNECTED":
		f.kind = reply
	case "RECEIPT":
		f.kind = confirm
	case "MESSAGE":
		f.kind = delivery
	}
	return f, len(data) - len(rest) + length + 1
}
