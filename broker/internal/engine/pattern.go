package engine

import (
	"regexp"
	"time"

	"github.com/dlclark/regexp2"
)

const (
	maxPatternBytes = 16 << 10
	// backtrackLimit ends a match that only the backtracking engine can run. It then counts as no match.
	backtrackLimit = 100 * time.Millisecond
	// trialLimit is how long a policy's pattern may take over all the names in its vhost.
	trialLimit      = time.Second
	rememberedNames = 256
)

// pattern is a regular expression of a permission or a policy. It is not safe for concurrent use.
type pattern struct {
	match      func(string) bool // nil matches everything
	backtracks bool
	remembered map[string]bool
}

func compilePattern(source string) (*pattern, error) {
	if source == ".*" {
		return &pattern{}, nil
	}
	if len(source) > maxPatternBytes {
		return nil, refuse(Precondition, "a pattern has %d bytes, and the limit is %d", len(source), maxPatternBytes)
	}
	if linear, err := regexp.Compile(source); err == nil {
		return &pattern{match: linear.MatchString}, nil
	}
	// RabbitMQ's patterns are Perl's, and look-ahead such as ^(?!amq\.) is common in them.
	perl, err := regexp2.Compile(source, regexp2.None)
	if err != nil {
		return nil, refuse(Precondition, "invalid regular expression: %v", err)
	}
	perl.MatchTimeout = backtrackLimit
	return &pattern{backtracks: true, match: func(name string) bool {
		matched, err := perl.MatchString(name)
		return matched && err == nil
	}}, nil
}

// compilePermission is compilePattern where, as in RabbitMQ, the empty pattern permits nothing.
func compilePermission(source string) (*pattern, error) {
	if source == "" {
		return &pattern{match: func(string) bool { return false }}, nil
	}
	return compilePattern(source)
}

func (p *pattern) matches(name string) bool { return p.match == nil || p.match(name) }

func (p *pattern) checkSpeed(names []string) error {
	start := time.Now()
	for _, name := range names {
		if p.matches(name); time.Since(start) > trialLimit {
			return refuse(Precondition, "the pattern takes more than %v over the names in the vhost; simplify it", trialLimit)
		}
	}
	return nil
}

// matchesOften is matches for a name that is likely to be asked about again.
func (p *pattern) matchesOften(name string) bool {
	if p.match == nil {
		return true
	}
	matched, known := p.remembered[name]
	if !known {
		if p.remembered == nil || len(p.remembered) >= rememberedNames {
			p.remembered = map[string]bool{}
		}
		matched = p.match(name)
		p.remembered[name] = matched
	}
	return matched
}
