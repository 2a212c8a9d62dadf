package mqtt

import (
	"testing"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

func TestMessagesOfOneNumberAndTwoPrioritiesKeepTheirPacketIDs(t *testing.T) {
	send := func(f *inFlight, priority uint8) uint16 {
		properties := message.Properties{Present: message.Priority, Priority: priority}
		return f.add(&engine.Delivery{Seq: 1, Message: &message.Message{Properties: properties.Encode()}}, true)
	}
	var first inFlight
	low, high := send(&first, 0), send(&first, 5)
	second := inFlight{expected: first.spares()}
	if highAgain, lowAgain := send(&second, 5), send(&second, 0); low == high || low != lowAgain || high != highAgain {
		t.Errorf("the ids %d and %d became %d and %d", low, high, lowAgain, highAgain)
	}
}
