package feed

import (
	"errors"
	"io"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/warrenmq/warren/api/v1beta1"
)

const (
	queue  = `{"kind": "Queue", "metadata": {"name": "q", "annotations": {"a": "b"}}, "spec": {"arguments": {"n": 9007199254740993}}}`
	list   = `{"apiVersion": "warrenmq.io/v1beta1", "items": [` + queue + `, ` + queue + `], "kind": "QueueList", "metadata": {"continue": "more", "resourceVersion": "7"}}`
	events = `{"type": "ADDED", "object": ` + queue + "}\n" + `{"type": "ERROR", "object": {"kind": "Status", "status": "Failure", "reason": "Expired", "code": 410}}` + "\n"
)

func reading(text string) *decoder {
	return newDecoder(io.NopCloser(strings.NewReader(text)), &v1beta1.Queue{})
}

func dropAnnotations(object metav1.Object) { object.SetAnnotations(nil) }

func TestAListHasItsVersionAndItsItemsTrimmed(t *testing.T) {
	got, err := reading(list).list(dropAnnotations)
	if err != nil || got.ResourceVersion != "7" || got.Continue != "more" || len(got.Items) != 2 {
		t.Fatalf("got %+v, %v", got, err)
	}
	if q := got.Items[1].(*v1beta1.Queue); q.Name != "q" || q.Annotations != nil || string(q.Spec.Arguments.Raw) != `{"n": 9007199254740993}` {
		t.Errorf("got %+v", q)
	}
}

// The informer would take what is missing from it as deleted.
func TestAListThatIsCutShortIsAnError(t *testing.T) {
	for length := range len(list) {
		if _, err := reading(list[:length]).list(dropAnnotations); err == nil {
			t.Fatalf("took %s", list[:length])
		}
	}
}

func TestAWatchGivesItsEventsItsErrorAndItsEnd(t *testing.T) {
	d := reading(events)
	if event, object, err := d.Decode(); err != nil || event != watch.Added || object.(*v1beta1.Queue).Annotations["a"] != "b" {
		t.Errorf("got %v, %+v, %v", event, object, err)
	}
	if event, object, err := d.Decode(); err != nil || event != watch.Error || !apierrors.IsResourceExpired(apierrors.FromObject(object)) {
		t.Errorf("got %v, %+v, %v", event, object, err)
	}
	if _, _, err := d.Decode(); !errors.Is(err, io.EOF) {
		t.Errorf("got %v at the end", err)
	}
}

func FuzzDecoder(f *testing.F) {
	f.Add(list)
	f.Add(events)
	f.Add(`{"object": {}, "type": "ADDED"}{"type": "ADDED"}`)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = reading(text).list(dropAnnotations)
		if event, object, err := reading(text).Decode(); err == nil && object == nil {
			t.Errorf("an event %q has no object", event)
		}
	})
}
