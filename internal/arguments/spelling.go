package arguments

import (
	"slices"
	"strings"
)

func knownKeys() []string {
	return append(sortedKeys(queueRules), AlternateExchange, HashHeader, HashProperty, DelayedType, Match)
}

// shorthands are what people write from memory, without case or punctuation.
var shorthands = map[string]string{
	"ttl": MessageTTL, "expire": Expires, "expiry": Expires,
	"dlx": DeadLetterExchange, "dlk": DeadLetterRoutingKey, "ae": AlternateExchange,
}

// LikelyKey gives the argument that a misspelt key was probably meant to be. It gives false for
// a key that is known, or that is like none.
func LikelyKey(key string) (string, bool) {
	if slices.Contains(knownKeys(), key) {
		return "", false
	}
	if likely, ok := shorthands[bare(key)]; ok {
		return likely, true
	}
	return nearest(key, knownKeys())
}

// nearest gives the candidate that is fewest slips away. A longer word is allowed more of them.
func nearest(key string, candidates []string) (string, bool) {
	if len(key) > maxName {
		return "", false
	}
	typed := bare(key)
	best, fewest := "", 3
	for _, candidate := range candidates {
		word := bare(candidate)
		if slips := editDistance(typed, word); slips < fewest && slips*6 <= len(word) {
			best, fewest = candidate, slips
		}
	}
	return best, best != ""
}

var punctuation = strings.NewReplacer("-", "", "_", "", ".", "", " ", "")

// bare drops what people most often get wrong: case, punctuation and the "x-".
func bare(key string) string {
	return strings.TrimPrefix(punctuation.Replace(strings.ToLower(key)), "x")
}

// editDistance counts the letters to add, drop, replace or swap with a neighbour to turn a into b.
func editDistance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, previous, row = previous, row, older
		row[0] = i + 1
		for j := range len(b) {
			replace := previous[j]
			if a[i] != b[j] {
				replace++
			}
			row[j+1] = min(replace, previous[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
