package auth

import (
	"fmt"
	"regexp"
	"time"

	"github.com/dlclark/regexp2"
)

const (
	maxPatternBytes = 16 << 10
	// backtrackLimit ends a match that only the backtracking engine can run. It then counts as no match.
	backtrackLimit = 100 * time.Millisecond
	// trialLimit is how long a policy's pattern may take over all the names in its vhost.
	trialLimit     = time.Second
	maxCachedNames = 256
)

// Pattern is a regular expression of a permission or a policy. It is not safe for concurrent use.
type Pattern struct {
	match func(string) bool // nil matches everything
	// Backtracks says that a match may take long. See CheckSpeed.
	Backtracks bool
	cached     map[string]bool
}

// CompilePattern takes the syntax of Go and, for what that lacks, of Perl.
func CompilePattern(source string) (*Pattern, error) {
	if source == ".*" {
		return &Pattern{}, nil
	}
	if len(source) > maxPatternBytes {
		return nil, fmt.Errorf("a pattern has %d bytes, and the limit is %d", len(source), maxPatternBytes)
	}
	if linear, err := regexp.Compile(source); err == nil {
		return &Pattern{match: linear.MatchString}, nil
	}
	// RabbitMQ's patterns are Perl's, and look-ahead such as ^(?!amq\.) is common in them.
	perl, err := regexp2.Compile(source, regexp2.None)
	if err != nil {
		return nil, fmt.Errorf("invalid regular expression: %v", err)
	}
	perl.MatchTimeout = backtrackLimit
	return &Pattern{Backtracks: true, match: func(name string) bool {
		matched, err := perl.MatchString(name)
		return matched && err == nil
	}}, nil
}

// compilePermission is CompilePattern where, as in RabbitMQ, the empty pattern permits nothing.
func compilePermission(source string) (*Pattern, error) {
	if source == "" {
		return &Pattern{match: func(string) bool { return false }}, nil
	}
	return CompilePattern(source)
}

// Matches reports whether the pattern matches any part of the name.
func (p *Pattern) Matches(name string) bool { return p.match == nil || p.match(name) }

// CheckSpeed refuses a pattern that takes too long over these names.
func (p *Pattern) CheckSpeed(names []string) error {
	start := time.Now()
	for _, name := range names {
		if p.Matches(name); time.Since(start) > trialLimit {
			return fmt.Errorf("the pattern takes more than %v over the names in the vhost; simplify it", trialLimit)
		}
	}
	return nil
}

// matchesCached is Matches for a name that is likely to be asked about again.
func (p *Pattern) matchesCached(name string) bool {
	if p.match == nil {
		return true
	}
	matched, known := p.cached[name]
	if !known {
		if p.cached == nil || len(p.cached) >= maxCachedNames {
			p.cached = map[string]bool{}
		}
		matched = p.match(name)
		p.cached[name] = matched
	}
	return matched
}
