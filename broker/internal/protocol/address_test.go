package protocol

import (
	"bytes"
	"errors"
	"reflect"
	"testing"
)

func TestEachFormOfAddressGivesItsExchangeAndKey(t *testing.T) {
	for text, want := range map[string]Address{
		"a/b":               {Key: []byte("a/b"), IsQueue: true, Declares: true},
		"/queue/a%2Fb":      {Key: []byte("a/b"), IsQueue: true, Declares: true},
		"/amq/queue/q":      {Key: []byte("q"), IsQueue: true},
		"/topic/a.b":        {Exchange: TopicExchange, Key: []byte("a.b")},
		"/exchange/x%2Fy/k": {Exchange: "x/y", Key: []byte("k")},
		"/exchange/x/":      {Exchange: "x", Key: []byte{}},
		"/exchange/x":       {Exchange: "x", NoKey: true},
	} {
		if got, err := ParseAddress([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %+v and %v, want %+v", text, got, err, want)
		}
	}
	for text, want := range map[string]error{
		"": ErrInvalidName, "/queue/": ErrInvalidName, "/queue/a/b": ErrInvalidName, "/topic/": ErrInvalidName,
		"/exchange/x/a/b": ErrInvalidName, "/queue": ErrUnknownAddress, "/other/a": ErrUnknownAddress,
	} {
		if _, err := ParseAddress([]byte(text)); !errors.Is(err, want) {
			t.Errorf("%q gives %v, want %v", text, err, want)
		}
	}
}

// FuzzAddress checks that no address names a queue by the empty name, and that a queue's name can be written back.
func FuzzAddress(f *testing.F) {
	for _, seed := range []string{"q", "/queue/a%2Fb", "/amq/queue/%", "/topic/#", "/exchange/x/k", "/"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		a, err := ParseAddress(text)
		if err != nil || !a.IsQueue {
			return
		}
		if again, err := ParseAddress(AppendName([]byte(QueuePrefix), a.Key)); err != nil || !bytes.Equal(again.Key, a.Key) {
			t.Errorf("the queue %q comes back as %q and %v", a.Key, again.Key, err)
		}
	})
}
