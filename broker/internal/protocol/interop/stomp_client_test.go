package interop

import (
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/internal/testenv"
)

// stompClient writes and reads frames as they are on the wire, escapes included.
type stompClient struct {
	*wire
	connected frame
}

type frame struct {
	command string
	headers map[string]string
	body    string
}

// encode takes headers as NAME:VALUE.
func encode(command, body string, headers ...string) string {
	return strings.Join(slices.Concat([]string{command}, headers, []string{"", body}), "\n") + "\x00"
}

func sized(body string) string { return "content-length:" + strconv.Itoa(len(body)) }

// stomp connects with STOMP 1.2, unless the headers say otherwise.
func (n *node) stomp(listener string, headers ...string) *stompClient {
	n.t.Helper()
	c := n.tryStomp(listener, headers...)
	c.connected = c.expect("CONNECTED")
	return c
}

func (n *node) tryStomp(listener string, headers ...string) *stompClient {
	n.t.Helper()
	c := &stompClient{wire: n.dial(listener)}
	c.send("CONNECT", "", append(headers, "accept-version:1.2")...)
	return c
}

func (c *stompClient) send(command, body string, headers ...string) {
	c.t.Helper()
	c.write(encode(command, body, headers...))
}

// do sends a frame, and checks that its receipt comes next.
func (c *stompClient) do(command, body string, headers ...string) {
	c.t.Helper()
	c.send(command, body, append(headers, "receipt:done")...)
	c.expect("RECEIPT", "receipt-id:done")
}

// fill sends each word as a message.
func (c *stompClient) fill(destination, words string, headers ...string) {
	c.t.Helper()
	for _, word := range strings.Fields(words) {
		c.do("SEND", word, append(headers, "destination:"+destination)...)
	}
}

func (c *stompClient) until(end byte) string {
	c.t.Helper()
	part, err := c.in.ReadString(end)
	testenv.Must(c.t, err)
	return part[:len(part)-1]
}

func (c *stompClient) next() frame {
	c.t.Helper()
	f := frame{headers: map[string]string{}}
	for f.command == "" {
		f.command = c.until('\n')
	}
	for line := c.until('\n'); line != ""; line = c.until('\n') {
		name, value, _ := strings.Cut(line, ":")
		if _, repeated := f.headers[name]; repeated {
			c.t.Fatalf("a %s has the header %s twice", f.command, name)
		}
		f.headers[name] = value
	}
	length, _ := strconv.Atoi(f.headers["content-length"])
	body := make([]byte, length)
	_, err := io.ReadFull(c.in, body)
	testenv.Must(c.t, err)
	equal(c.t, "after the body", c.until(0)+c.until('\n'), "")
	f.body = string(body)
	return f
}

func (c *stompClient) expect(command string, headers ...string) frame {
	c.t.Helper()
	f := c.next()
	if f.command != command {
		c.t.Fatalf("got %s %v %.200q, want %s", f.command, f.headers, f.body, command)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		equal(c.t, "the header "+name, f.headers[name], value)
	}
	return f
}

// receives checks that a message comes for each word.
func (c *stompClient) receives(words string, headers ...string) (all []frame) {
	c.t.Helper()
	for _, word := range strings.Fields(words) {
		all = append(all, c.expect("MESSAGE", headers...))
		equal(c.t, "the body", all[len(all)-1].body, word)
	}
	return all
}

// expectNoMore checks that all frames so far have caused nothing more to be sent.
func (c *stompClient) expectNoMore() {
	c.t.Helper()
	c.do("BEGIN", "", "transaction:marker")
	c.do("ABORT", "", "transaction:marker")
}

// fails checks that the connection ends with an ERROR.
func (c *stompClient) fails(summary string, headers ...string) {
	c.t.Helper()
	c.expect("ERROR", append(headers, "message:"+summary)...)
	c.expectEnd("")
}

// holds checks what a queue has, and takes it.
func (n *node) holds(queue, words string) {
	n.t.Helper()
	c := n.stomp("stomp")
	c.do("SUBSCRIBE", "", "id:1", "destination:/amq/queue/"+queue)
	c.receives(words)
	c.do("DISCONNECT", "")
}
