package broker

import (
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// faultySocket stands for a bug in the goroutine that reads it, or in the one that writes to it.
type faultySocket struct {
	*net.TCPConn
	panicsIn atomic.Value
}

func (s *faultySocket) check(call string) {
	if s.panicsIn.CompareAndSwap(call, "") {
		panic("a bug in " + call)
	}
}

func (s *faultySocket) Read(into []byte) (int, error) {
	defer s.check("Read")
	return s.TCPConn.Read(into)
}

func (s *faultySocket) Write(data []byte) (int, error) {
	s.check("Write")
	return s.TCPConn.Write(data)
}

func (b *bench) dialFaulty(flag string) (client net.Conn, served *faultySocket) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	b.must(err)
	defer listener.Close()
	client = b.dialAddress(listener.Addr().String())
	served = &faultySocket{}
	served.panicsIn.Store("")
	served.TCPConn, err = listener.AcceptTCP()
	b.must(err)
	b.service.Load().Accept(flag, served)
	return client, served
}

type sharedText struct {
	sync.Mutex
	text strings.Builder
}

func (s *sharedText) Write(data []byte) (int, error) {
	s.Lock()
	defer s.Unlock()
	return s.text.Write(data)
}

func TestAPanicEndsOnlyItsConnectionAndRequeuesItsMessages(t *testing.T) {
	t.Parallel()
	const publish = `POST exchanges/%2F/amq.topic/publish ` +
		`{"routing_key": "a", "payload": "parcel", "payload_encoding": "string", "properties": {"delivery_mode": 2}}`
	for name, c := range map[string]struct{ listener, queue, consume string }{
		"AMQP 0-9-1": {"amqp", "q", open091 + consume091},
		"AMQP 1.0":   {"amqp", "q", open10 + consume10},
		"MQTT":       {"mqtt", "mqtt-subscription-dqos1", connectMQTT},
		"STOMP":      {"stomp", "q", connectSTOMP + consumeSTOMP},
	} {
		for _, call := range []string{"Read", "Write"} {
			t.Run(name+" "+call, func(t *testing.T) {
				var log sharedText
				b := openBench(t, Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, nil)
				b.do("PUT queues/%2F/"+c.queue+` {"durable": true}`, "POST bindings/%2F/e/amq.topic/q/"+c.queue+` {"routing_key": "a"}`, publish)
				bystander := b.dial("stomp")
				b.exchange(bystander, connectSTOMP, "CONNECTED")
				client, served := b.dialFaulty(c.listener)
				b.exchange(client, c.consume, "parcel")

				served.panicsIn.Store(call)
				b.do(publish)
				if call == "Read" {
					_, err := io.WriteString(client, "\n")
					b.must(err)
				}
				_, err := io.Copy(io.Discard, client)
				b.must(err)

				b.exchange(bystander, "BEGIN\ntransaction:t\nreceipt:r\n"+endSTOMP, "RECEIPT")
				if listed := b.do("GET connections"); strings.Count(listed, `"peer_port"`) != 1 {
					t.Errorf("the connections are %s", listed)
				}
				again := b.dial(c.listener)
				b.exchange(again, c.consume, "parcel")
				b.exchange(again, "", "parcel")
				if panics := b.currentEngine().Totals().Panics; panics != 1 {
					t.Errorf("%d panics were counted", panics)
				}
				log.Lock()
				defer log.Unlock()
				if text := log.text.String(); !strings.Contains(text, "level=ERROR") || !strings.Contains(text, "(*faultySocket)."+call) {
					t.Errorf("the log has no error with the stack:\n%s", text)
				}
			})
		}
	}
}
