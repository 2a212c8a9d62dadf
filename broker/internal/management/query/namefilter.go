package query

import (
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dlclark/regexp2"
)

const (
	maxFilterBytes = 4 << 10
	// filterTime is how long a filter may take over all the names of a list. KEDA waits three seconds.
	filterTime = 2 * time.Second
	// backtrackTime ends the match of one name. As in RabbitMQ, that name then does not match.
	backtrackTime = 20 * time.Millisecond
	// maxGroupRepeats limits the product of the counts on groups, since each repeat takes memory.
	maxGroupRepeats = 1 << 16
)

// nameFilter picks the items of a page by their names, in any case.
type nameFilter struct {
	match    func(name string) bool
	deadline time.Time
}

func newNameFilter(params url.Values) (*nameFilter, error) {
	isPattern, err := Bool(params, "use_regex")
	if err != nil {
		return nil, err
	}
	source := params.Get("name")
	if len(source) > maxFilterBytes {
		return nil, errorf(badRequest, "name has %d bytes, and the limit is %d", len(source), maxFilterBytes)
	}
	if !isPattern {
		source = regexp.QuoteMeta(source)
	}
	filter := &nameFilter{deadline: time.Now().Add(filterTime)}
	if linear, err := regexp.Compile("(?i)" + source); err == nil {
		filter.match = linear.MatchString
		return filter, nil
	}
	filter.match, err = compileBacktracking(source)
	return filter, err
}

func (f *nameFilter) keeps(name string) (bool, error) {
	if time.Now().After(f.deadline) {
		return false, errorf(badRequest, "name: the pattern takes more than %v over the names in the list; simplify it", filterTime)
	}
	return f.match(name), nil
}

// escapeOrGroupCount finds each escape, so that what it escapes is passed over, and the least count of each repeated group.
var escapeOrGroupCount = regexp.MustCompile(`(?s)\\(.)|\)\s*\{(\d+)`)

// perlOnlyEscapes mean something to RabbitMQ, and regexp2 would take each for a plain letter.
const perlOnlyEscapes = "CEHKNQRVXgho"

// compileBacktracking takes what only Perl's patterns have, such as look-ahead.
func compileBacktracking(source string) (func(string) bool, error) {
	repeats := uint64(1)
	for _, found := range escapeOrGroupCount.FindAllStringSubmatch(source, -1) {
		if escaped := found[1]; escaped != "" && strings.Contains(perlOnlyEscapes, escaped) {
			return nil, errorf(badRequest, `name: the escape \%s is not supported in this pattern`, escaped)
		}
		count, _ := strconv.ParseUint(found[2], 10, 32) // zero for an escape, and the largest if too large
		if repeats *= max(count, 1); repeats > maxGroupRepeats {
			return nil, errorf(badRequest, "name: the pattern repeats its groups more than %d times", maxGroupRepeats)
		}
	}
	pattern, err := regexp2.Compile(source, regexp2.IgnoreCase|regexp2.RE2)
	if err != nil {
		return nil, errorf(badRequest, "name: %v", err)
	}
	pattern.MatchTimeout = backtrackTime
	return func(name string) bool {
		matched, err := pattern.MatchString(name)
		if err != nil {
			// The time may have gone to a pause of the whole process, and a queue that is left out gets no workers.
			matched, err = pattern.MatchString(name)
		}
		return matched && err == nil
	}, nil
}
