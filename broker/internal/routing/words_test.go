package routing

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

func TestChildrenAreFoundAsInAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var c children
	model := map[string]*topicNode{}
	for step := range 100_000 {
		// The set grows and shrinks in waves, and has words on both sides of the length that lies inline.
		n := random.IntN(300)
		word, grows := strings.Repeat("\x00", n%20)+strconv.Itoa(n / 20)[:n%7%2], step/5000%2 == 0
		if n > 40 {
			word += strconv.Itoa(n)
		}
		if got := c.get([]byte(word)); got != model[word] {
			t.Fatalf("at step %d, %q has the wrong node", step, word)
		}
		if model[word] == nil && grows {
			model[word] = &topicNode{}
			c.add(word, model[word])
		} else if model[word] != nil && (!grows || random.IntN(3) == 0) {
			delete(model, word)
			c.remove(word)
		}
		if len(model) == 0 && c != (children{}) || c.many != nil && len(c.many.slots) > 8*len(model) {
			t.Fatalf("at step %d, %d words hold too much memory", step, len(model))
		}
	}
}
