package brokerclient

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/warrenmq/warren/broker"
)

var (
	testExchange = Exchange{Vhost: "/", Name: "e", Type: "direct"}
	testQueue    = Queue{Vhost: "/", Name: "q", Durable: true}
	testBinding  = Binding{Vhost: "/", Source: "e", Destination: "q", DestinationType: KindQueue, Arguments: Table{"n": int64(1)}}
)

// spy calls a function with each request that the view sends.
type spy struct {
	net.Conn
	onRequest *atomic.Pointer[func(string)]
}

func (s spy) Write(data []byte) (int, error) {
	if call := s.onRequest.Load(); call != nil {
		(*call)(string(data))
	}
	return s.Conn.Write(data)
}

// filledView gives a view that gets no events, and another client with which to change the broker behind its back.
func filledView(t *testing.T) (view *View, other *Client, onRequest *atomic.Pointer[func(string)]) {
	b, err := broker.Open(broker.Config{DataDir: t.TempDir(), AMQP: "127.0.0.1:0", HTTP: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
	succeed(t, err)
	t.Cleanup(func() { succeed(t, b.Close()) })
	location, err := Endpoint{URI: "amqp://guest:guest@" + b.Addr("amqp"), ManagementURI: "http://" + b.Addr("http")}.Parse()
	succeed(t, err)
	other, err = Connect(t.Context(), location, nil)
	succeed(t, err)
	t.Cleanup(other.Close)
	for _, object := range []Object{testExchange, testQueue, testBinding} {
		succeed(t, other.Create(t.Context(), object))
	}

	onRequest = new(atomic.Pointer[func(string)])
	client, err := Connect(t.Context(), location, func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return spy{conn, onRequest}, err
	})
	succeed(t, err)
	t.Cleanup(client.Close)
	view = newView(client, nil)
	_, err = view.relist(t.Context())
	succeed(t, err)
	return view, other, onRequest
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func finds(t *testing.T, view *View, object Object) bool {
	t.Helper()
	found, err := view.Find(t.Context(), object.Key())
	succeed(t, err)
	return found != nil
}

func TestViewAnswersFromItsListingWithoutACall(t *testing.T) {
	view, _, onRequest := filledView(t)
	onRequest.Store(new(func(request string) { t.Errorf("sent %q", request) }))
	if !finds(t, view, testBinding) {
		t.Error("the binding is not found")
	}
}

func TestViewDoubtsABindingWhoseEndWasMadeAgain(t *testing.T) {
	view, other, _ := filledView(t)
	succeed(t, other.Delete(t.Context(), testExchange))
	succeed(t, other.Create(t.Context(), testExchange))
	view.Invalidate(testExchange.Key())
	if !finds(t, view, testExchange) || finds(t, view, testBinding) {
		t.Error("the binding outlived its exchange")
	}
}

func TestListingDoesNotBringBackWhatWasDeletedWhileItRan(t *testing.T) {
	view, other, onRequest := filledView(t)
	onRequest.Store(new(func(request string) {
		if strings.HasPrefix(request, "GET /api/bindings ") { // the queues have been listed
			if err := other.Delete(t.Context(), testQueue); err != nil {
				t.Error(err)
			}
			view.Invalidate(testQueue.Key())
		}
	}))
	_, err := view.relist(t.Context())
	succeed(t, err)
	if finds(t, view, testQueue) {
		t.Error("the queue is still found")
	}
}

func TestListingReportsOnlyWhatDiffers(t *testing.T) {
	view, other, _ := filledView(t)
	added := Exchange{Vhost: "/", Name: "added", Type: "fanout"}
	succeed(t, other.Create(t.Context(), added))
	succeed(t, other.Delete(t.Context(), testBinding))
	succeed(t, other.Create(t.Context(), Policy{Vhost: "/", Name: "p", Pattern: "^q$", ApplyTo: "queues", Definition: Table{"max-length": int64(1)}}))
	listing, err := view.relist(t.Context())
	succeed(t, err)
	slices.SortFunc(listing.Differing, func(a, b Key) int { return strings.Compare(string(a.Kind), string(b.Kind)) })
	if want := []Key{testBinding.Key().Group(), added.Key(), PolicyKey("/", "p")}; !slices.Equal(listing.Differing, want) {
		t.Errorf("got %v, want %v", listing.Differing, want)
	}
	if want := []Key{testQueue.Key()}; !slices.Equal(listing.Recounted, want) {
		t.Errorf("got %v recounted, want %v", listing.Recounted, want)
	}
}

// settle lists often enough for the next listing to decode nothing.
func settle(t *testing.T, view *View) {
	t.Helper()
	for range 3 {
		_, err := view.relist(t.Context())
		succeed(t, err)
	}
}

func TestListingOfAnUnchangedBrokerDecodesNothingAndKeepsTheView(t *testing.T) {
	view, _, onRequest := filledView(t)
	settle(t, view)
	before := view.listed[KindQueue].objects
	listing, err := view.relist(t.Context())
	succeed(t, err)
	if listing.Objects != nil || &view.listed[KindQueue].objects[0] != &before[0] {
		t.Errorf("the queues were decoded again, or there is news: %v", listing)
	}
	onRequest.Store(new(func(request string) { t.Errorf("sent %q", request) }))
	if !finds(t, view, testBinding) {
		t.Error("the binding is not found")
	}
}

func TestListingFindsAChangeOfOneKindAfterAllHaveSettled(t *testing.T) {
	view, other, onRequest := filledView(t)
	settle(t, view)
	added := Queue{Vhost: "/", Name: "added", Durable: true}
	succeed(t, other.Create(t.Context(), added))
	listing, err := view.relist(t.Context())
	succeed(t, err)
	if !slices.Equal(listing.Differing, []Key{added.Key()}) || pick(listing.Objects, testBinding.Key()) == nil {
		t.Errorf("got %v, want the new queue as the difference, and every kind among the objects", listing)
	}
	onRequest.Store(new(func(request string) { t.Errorf("sent %q", request) }))
	if !finds(t, view, testBinding) {
		t.Error("the binding is not found")
	}
}

func TestListingForgetsWhatCameAndWentBetweenTwoThatAreTheSame(t *testing.T) {
	view, other, _ := filledView(t)
	settle(t, view)
	brief := Exchange{Vhost: "/", Name: "brief", Type: "fanout"}
	succeed(t, other.Create(t.Context(), brief))
	if !finds(t, view, brief) {
		t.Fatal("the exchange is not found")
	}
	succeed(t, other.Delete(t.Context(), brief))
	listing, err := view.relist(t.Context())
	succeed(t, err)
	if !slices.Equal(listing.Differing, []Key{brief.Key()}) || finds(t, view, brief) {
		t.Errorf("the exchange is still found, or is not the difference: %v", listing.Differing)
	}
}

func TestListingReportsWhatOneThatFailedHadFound(t *testing.T) {
	view, other, onRequest := filledView(t)
	added := Exchange{Vhost: "/", Name: "added", Type: "fanout"}
	succeed(t, other.Create(t.Context(), added))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	onRequest.Store(new(func(request string) {
		if strings.HasPrefix(request, "GET /api/queues") { // the exchanges have been listed
			cancel()
		}
	}))
	if _, err := view.relist(ctx); err == nil {
		t.Fatal("the listing did not fail")
	}
	listing, err := view.relist(t.Context())
	succeed(t, err)
	if !slices.Equal(listing.Differing, []Key{added.Key()}) {
		t.Errorf("got %v", listing.Differing)
	}
}

func TestViewAnswersWithoutACallWhileAListingIsUnderWay(t *testing.T) {
	view, _, onRequest := filledView(t)
	onRequest.Store(new(func(request string) {
		if view.Cached(testBinding.Key()) == nil {
			t.Errorf("the binding is doubted at %.40q", request)
		}
	}))
	settle(t, view)
}

func TestListingReportsAChangeThatAFindCameAcross(t *testing.T) {
	view, other, _ := filledView(t)
	changed := testQueue
	changed.Arguments = Table{"x-max-length": int64(1)}
	succeed(t, other.Update(t.Context(), changed))
	view.Invalidate(VhostKey("/")) // which casts doubt on all that is in it
	finds(t, view, testQueue)
	listing, err := view.relist(t.Context())
	succeed(t, err)
	if !slices.Contains(listing.Differing, testQueue.Key()) {
		t.Errorf("got %v", listing.Differing)
	}
}

func TestViewDoubtsABindingWhoseEndAListingHasFoundAgain(t *testing.T) {
	view, other, onRequest := filledView(t)
	succeed(t, other.Delete(t.Context(), testExchange))
	succeed(t, other.Create(t.Context(), testExchange))
	view.Invalidate(testExchange.Key())
	onRequest.Store(new(func(request string) {
		if view.Cached(testBinding.Key()) != nil {
			t.Errorf("the binding outlived its exchange at %.40q", request)
		}
	}))
	settle(t, view)
}
