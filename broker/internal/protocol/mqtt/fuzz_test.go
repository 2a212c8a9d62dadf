package mqtt_test

import (
	"bytes"
	"io"
	"testing"

	packets5 "github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
)

// FuzzConnection sends any bytes. The broker must answer only with packets that paho can read, end
// the connection once the client has, and go on serving.
func FuzzConnection(f *testing.F) {
	const (
		clean      = "\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00"
		persistent = "\x10\x0d\x00\x04MQTT\x04\x00\x00\x09\x00\x01d"
		withAll    = "\x10\x23\x00\x06MQIsdp\x03\xee\x00\x01\x00\x01d\x00\x01w\x00\x01x\x00\x05guest\x00\x05guest"
		subscribe  = "\x82\x0c\x00\x01\x00\x03a/+\x01\x00\x01#\x00"
		publish    = "\x33\x08\x00\x03a/b\x00\x07x"

		lasting5   = "\x10\x19\x00\x04MQTT\x05\x00\x00\x00\x0b\x11\x00\x00\x00\x01\x21\x00\x01\x22\x00\x02\x00\x01d"
		withWill5  = "\x10\x24\x00\x04MQTT\x05\x2e\x00\x00\x0a\x11\x00\x00\x00\x01\x27\x00\x00\x00\x40\x00\x01d\x05\x18\x00\x00\x00\x01\x00\x01w\x00\x01x"
		subscribe5 = "\x82\x18\x00\x01\x02\x0b\x07\x00\x03a/+\x19\x00\x0a$share/g/#\x01"
		publish5   = "\x33\x18\x00\x03a/b\x00\x07\x0f\x23\x00\x01\x02\x00\x00\x00\x01\x26\x00\x01k\x00\x01vx"
	)
	for _, seed := range []string{
		clean + subscribe + publish + "\xc0\x00\x40\x02\x00\x01\xe0\x00",
		persistent + publish + subscribe + "\xa2\x05\x00\x02\x00\x01#\x31\x05\x00\x03a/b",
		withAll + "\x34\x07\x00\x03a.b\x00\x01",
		clean + "\x30\xff\xff\x7f\x00\x01a",
		lasting5 + subscribe5 + publish5 + "\x40\x03\x00\x01\x80\x30\x06\x00\x00\x03\x23\x00\x01\xe0\x07\x00\x05\x11\x00\x00\x00\x00",
		withWill5 + publish5 + subscribe5 + "\xa2\x0f\x00\x02\x00\x00\x0a$share/g/#\xe0\x01\x04",
	} {
		f.Add([]byte(seed))
	}
	b := brokertest.Start(f, func(c *broker.Config) { c.MQTT, c.Logger = brokertest.AnyPort, brokertest.PanicLogger() })
	f.Fuzz(func(t *testing.T, sent []byte) {
		answers := bytes.NewBuffer(b.Converse(t, "mqtt", sent))
		read := func(from io.Reader) error { _, err := packets.ReadPacket(from); return err }
		if answers.Len() > 1 && answers.Bytes()[1] != 2 { // a CONNACK of MQTT 5 is longer
			read = func(from io.Reader) error { _, err := packets5.ReadPacket(from); return err }
		}
		for answers.Len() > 0 {
			if err := read(answers); err != nil {
				t.Fatalf("an answer cannot be read: %v", err)
			}
		}
		if got := string(b.Converse(t, "mqtt", []byte(clean+"\xc0\x00"))); got != "\x20\x02\x00\x00\xd0\x00" {
			t.Errorf("the next client gets %q", got)
		}
	})
}
