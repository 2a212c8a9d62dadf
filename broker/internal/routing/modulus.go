package routing

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/internal/arguments"
)

func init() { register(arguments.ModulusHash, func() matcher { return &modulusMatcher{} }) }

// modulusMatcher picks the binding whose place is the hash of the message's keys, modulo the number of bindings.
// Both the order and the hash are RabbitMQ 4.3's, so that a key keeps its queue in a migration. No release may change them.
type modulusMatcher struct{ sorted []rule }

func byDestination(a, b rule) int {
	return cmp.Or(cmp.Compare(a.destinationKind, b.destinationKind), cmp.Compare(a.destination, b.destination))
}

func (m *modulusMatcher) add(r rule) {
	at, _ := slices.BinarySearchFunc(m.sorted, r, byDestination)
	m.sorted = slices.Insert(m.sorted, at, r)
}

func (m *modulusMatcher) remove(r rule) {
	at, _ := slices.BinarySearchFunc(m.sorted, r, byDestination)
	at += slices.IndexFunc(m.sorted[at:], func(other rule) bool { return other.link == r.link })
	m.sorted = slices.Delete(m.sorted, at, at+1)
}

func (m *modulusMatcher) match(in *Input, s *search) {
	if n := len(m.sorted); n > 0 {
		s.add(list[any]{m.sorted[int(erlangHash(in.Keys))%n].link})
	}
}

func (m *modulusMatcher) diagnose(rule, *probe) diagnosis {
	return because(0, "the hash picked another destination")
}

func (m *modulusMatcher) explainPick(*probe) string {
	return fmt.Sprintf("The hash of the routing key, modulo %d, picks one binding.", len(m.sorted))
}

const goldenRatio32 = 0x9e3779b9

// erlangHash is what erlang:phash2/1 gives for a list of binaries. Each term is mixed into the hash of those before
// it, with a multiple of the golden ratio that stands for its type.
func erlangHash(keys [][]byte) (hash uint32) {
	const binaryType, nilType, nilValue = 13 * goldenRatio32 % (1 << 32), 2 * goldenRatio32 % (1 << 32), 2
	for _, key := range keys {
		if hash += binaryType; len(key) > 0 {
			hash = lookup2(key, hash)
		}
	}
	_, _, hash = mixJenkins(nilType+nilValue, nilType, hash)
	return hash % (1 << 27)
}

// lookup2 is Bob Jenkins's hash of 1996.
func lookup2(key []byte, seed uint32) uint32 {
	a, b, c, rest := uint32(goldenRatio32), uint32(goldenRatio32), seed, key
	for ; len(rest) >= 12; rest = rest[12:] {
		a, b, c = mixJenkins(a+word(rest), b+word(rest[4:]), c+word(rest[8:]))
	}
	var last [12]byte
	copy(last[:], rest)
	_, _, c = mixJenkins(a+word(last[:]), b+word(last[4:]), c+word(last[8:])<<8+uint32(len(key)))
	return c
}

func word(data []byte) uint32 { return binary.LittleEndian.Uint32(data) }

func mixJenkins(a, b, c uint32) (_, _, _ uint32) {
	for _, shift := range [...][3]uint8{{13, 8, 13}, {12, 16, 5}, {3, 10, 15}} {
		a = (a - b - c) ^ c>>shift[0]
		b = (b - c - a) ^ a<<shift[1]
		c = (c - a - b) ^ b>>shift[2]
	}
	return a, b, c
}
