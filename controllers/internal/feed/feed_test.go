package feed

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestAWatchThatIsCutAsItOpensCostsNoSecondList(t *testing.T) {
	var lists, watches atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close") // or net/http would try again by itself
		switch query := r.URL.Query(); {
		case query.Has("sendInitialEvents"):
			w.WriteHeader(http.StatusUnprocessableEntity)
		case query.Has("watch"):
			watches.Add(1)
			panic(http.ErrAbortHandler)
		default:
			lists.Add(1)
			_, _ = io.WriteString(w, `{"items": [], "metadata": {"resourceVersion": "7"}}`)
		}
	}))
	t.Cleanup(server.Close)
	client, err := NewClient(&rest.Config{Host: server.URL}, runtime.NewScheme())
	if err != nil {
		t.Fatal(err)
	}
	go toolscache.NewSharedInformer(client.Of(&v1beta1.Queue{}, dropAnnotations), &v1beta1.Queue{}, 0).RunWithContext(t.Context())
	testenv.Eventually(t, "the watch is tried again", func() bool { return watches.Load() >= 2 })
	if lists.Load() != 1 {
		t.Errorf("it listed %d times", lists.Load())
	}
}
