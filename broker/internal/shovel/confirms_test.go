package shovel

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/warrenmq/warren/broker/internal/message"
)

func TestOnlyMessagesBeforeTheFirstRefusalCountAsConfirmed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var c confirms
		for before := 0; before < 30; {
			fates := rapid.SliceOfN(rapid.SampledFrom([]string{"ack", "ack", "ack", "nack", "return"}), 1, 10).Draw(t, "fates")
			messages, order := make([]message.Message, len(fates)), make([]int, len(fates))
			for i := range messages {
				messages[i].RoutingKey, order[i] = []byte(rapid.SampledFrom([]string{"a", "b"}).Draw(t, "key")), i
			}
			settled, answered := c.expect(messages), make([]bool, len(fates))
			for _, i := range rapid.Permutation(order).Draw(t, "order") {
				if fates[i] == "return" {
					c.noteReturned(&messages[i], 0)
				}
				c.settle(uint64(before+i+1), !slices.Contains(answered[:i], false) && rapid.Bool().Draw(t, "multiple"), fates[i] == "nack")
				answered[i] = true
			}
			<-settled
			taken := slices.IndexFunc(append(fates, "end"), func(fate string) bool { return fate != "ack" })
			confirmed, refusal := c.result()
			if confirmed > taken || confirmed < taken && !slices.Contains(fates, "return") || (refusal == nil) != (taken == len(fates)) {
				t.Fatalf("%q gave %d, %v", fates, confirmed, refusal)
			}
			before += len(fates)
		}
	})
}
