package arguments

import "fmt"

// MaxRememberedIDs is the most ids that one queue or exchange remembers.
const MaxRememberedIDs = 50_000_000

// Deduplication is which messages a queue or an exchange takes for second copies. The zero value takes none.
type Deduplication struct {
	// Window is how long an id is remembered, in milliseconds.
	Window int64
	// Size, unless it is zero, is how many of the latest ids are remembered.
	Size int64
	// ByMessageID says that a message without the DeduplicationHeader goes by its message-id.
	ByMessageID bool
	// WhileQueued, in place of a Window, remembers an id until its message has left the queue.
	WhileQueued bool
}

// cacheRules has the keys that tune the deduplication plugin. Warren always keeps the ids on disk.
var cacheRules = map[string]check{
	CacheSize:        lenient(between(1, MaxRememberedIDs)),
	CacheTTL:         lenient(milliseconds(1)),
	CachePersistence: oneOf("memory", "disk"),
}

func queueDeduplication(both func(key string) (argument, fromPolicy any)) Deduplication {
	if window := shorterSpan(both(DeduplicationWindow)); window > 0 {
		return Deduplication{Window: window, ByMessageID: true}
	}
	if own, fromPolicy := both(MessageDeduplication); own != true && (own != nil || fromPolicy != true) {
		return Deduplication{}
	}
	if window := lowerLimit(both(CacheTTL)); window > 0 {
		return Deduplication{Window: window, Size: max(lowerLimit(both(CacheSize)), 0)}
	}
	return Deduplication{WhileQueued: true}
}

// exchangeDeduplication is as in the plugin, where a policy wins.
func exchangeDeduplication(args, policy map[string]any) Deduplication {
	if args[CacheSize] == nil {
		return Deduplication{}
	}
	pick := func(key string, otherwise int64) int64 {
		for _, values := range []map[string]any{policy, args} {
			if n := lowerLimit(values[key], nil); n > 0 {
				return n
			}
		}
		return otherwise
	}
	return Deduplication{Window: pick(CacheTTL, MaxMilliseconds), Size: pick(CacheSize, MaxRememberedIDs)}
}

func checkCache(args map[string]any) error {
	for _, key := range sortedKeys(cacheRules) {
		if err := cacheRules[key].apply(key, args); err != nil {
			return err
		}
	}
	if args[CacheSize] == nil {
		return fmt.Errorf("an %s exchange needs %s: add the number of ids to remember", Deduplicating, CacheSize)
	}
	return nil
}
