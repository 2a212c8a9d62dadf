package routing

import (
	"fmt"
	"strings"
)

// alignment lays a key's words against a pattern's with the least fault.
type alignment struct {
	pattern, key []string
	// distances has, for each i and j, the least fault between pattern[i:] and key[j:].
	distances []int
}

func diagnoseTopic(pattern, key string) diagnosis {
	a := alignment{pattern: splitWords(pattern), key: splitWords(key)}
	a.distances = make([]int, (len(a.pattern)+1)*(len(a.key)+1))
	for i := len(a.pattern); i >= 0; i-- {
		for j := len(a.key); j >= 0; j-- {
			*a.distance(i, j) = a.bestStep(i, j).distance
		}
	}
	return diagnosis{*a.distance(0, 0), a.reason}
}

func (a alignment) distance(i, j int) *int { return &a.distances[i*(len(a.key)+1)+j] }

// step moves on to the words i and j. It adds fault, and distance is that plus all to come.
type step struct{ i, j, fault, distance int }

func (a alignment) bestStep(i, j int) (best step) {
	try := func(i, j, fault int) {
		if distance := fault + *a.distance(i, j); best == (step{}) || distance < best.distance {
			best = step{i, j, fault, distance}
		}
	}
	inPattern, inKey := i < len(a.pattern), j < len(a.key)
	unpaired := missingPart
	switch {
	case inPattern && a.pattern[i] == anyWords:
		unpaired = 0
	case inPattern && inKey && a.pattern[i] == oneWord:
		try(i+1, j+1, 0)
		// Sooner blame the "*" for a short key than a word that the key has.
		try(i+1, j, missingPart-slip)
	case inPattern && inKey:
		try(i+1, j+1, unlikeness(a.pattern[i], a.key[j]))
	}
	if inKey {
		try(i, j+1, unpaired)
	}
	if inPattern {
		try(i+1, j, unpaired)
	}
	return best
}

func (a alignment) reason() string {
	var faults []diagnosis
	for i, j := 0, 0; i < len(a.pattern) || j < len(a.key); {
		next := a.bestStep(i, j)
		switch {
		case next.fault == 0:
		case next.i == i:
			faults = append(faults, because(next.fault, "word %d, %q, is one too many for the binding", j+1, a.key[j]))
		case next.j == j:
			faults = append(faults, because(next.fault, "the key has no word for the binding's %q", a.pattern[i]))
		default:
			faults = append(faults, because(next.fault, "%s", wrongWord(j+1, a.key[j], a.pattern[i])))
		}
		i, j = next.i, next.j
	}
	return joinFaults(faults)
}

func wrongWord(number int, got, wanted string) string {
	fault := diagnoseText(fmt.Sprintf("word %d", number), got, "the binding has", wanted).reason()
	switch {
	case got == oneWord || got == anyWords:
		return fault + " (in a published key it is a plain word)"
	case strings.ContainsAny(wanted, oneWord+anyWords):
		return fault + " (* and # are wildcards only as whole words)"
	default:
		return fault
	}
}
