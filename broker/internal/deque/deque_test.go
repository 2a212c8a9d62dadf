package deque

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestADequeBehavesLikeASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var d Deque[int]
	var model []int
	for step := range 20_000 {
		growing := step/1000%2 == 0
		switch roll := random.IntN(200); {
		case roll == 0:
			d.DeleteFunc(func(n *int) bool { return *n%5 == step%5 })
			model = slices.DeleteFunc(model, func(n int) bool { return n%5 == step%5 })
		case roll == 1:
			d.Shrink()
		case len(model) == 0 || roll < 50 || growing && roll < 150:
			d.Push(step)
			model = append(model, step)
		default:
			if got := d.Pop(); got != model[0] {
				t.Fatalf("step %d: popped %d, want %d", step, got, model[0])
			}
			model = model[1:]
		}
		got := make([]int, d.Len())
		for i := range got {
			got[i] = *d.At(i)
		}
		if !slices.Equal(got, model) {
			t.Fatalf("step %d: it holds %v, want %v", step, got, model)
		}
	}
}

func TestARingKeepsItsSizeThroughWavesAndShrinksWhenTheyEnd(t *testing.T) {
	var d Deque[*int]
	wave := func(size int) {
		for range size {
			d.Push(nil)
		}
		for range size {
			d.Pop()
		}
	}
	if allocations := testing.AllocsPerRun(10, func() { wave(1000) }); allocations > 0 {
		t.Errorf("each wave allocates %v times", allocations)
	}
	for range 2000 {
		wave(1)
	}
	if len(d.slots) > keptSlots {
		t.Errorf("an empty ring keeps %d slots", len(d.slots))
	}
}

func TestRemovedValuesAreNotKeptAlive(t *testing.T) {
	var d Deque[*int]
	d.Push(new(int))
	d.Push(new(int))
	d.Pop()
	d.DeleteFunc(func(**int) bool { return true })
	if slices.ContainsFunc(d.slots, func(p *int) bool { return p != nil }) {
		t.Errorf("the slots are %v", d.slots)
	}
}
