package mqtt_test

import (
	"bytes"
	"testing"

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
	)
	for _, seed := range []string{
		clean + subscribe + publish + "\xc0\x00\x40\x02\x00\x01\xe0\x00",
		persistent + publish + subscribe + "\xa2\x05\x00\x02\x00\x01#\x31\x05\x00\x03a/b",
		withAll + "\x34\x07\x00\x03a.b\x00\x01",
		clean + "\x30\xff\xff\x7f\x00\x01a",
	} {
		f.Add([]byte(seed))
	}
	b := brokertest.Start(f, func(c *broker.Config) { c.MQTT, c.Logger = brokertest.AnyPort, brokertest.PanicLogger() })
	f.Fuzz(func(t *testing.T, sent []byte) {
		for answers := bytes.NewBuffer(b.Converse(t, "mqtt", sent)); answers.Len() > 0; {
			if _, err := packets.ReadPacket(answers); err != nil {
				t.Fatalf("an answer cannot be read: %v", err)
			}
		}
		if got := string(b.Converse(t, "mqtt", []byte(clean+"\xc0\x00"))); got != "\x20\x02\x00\x00\xd0\x00" {
			t.Errorf("the next client gets %q", got)
		}
	})
}
