// Package feed lists and watches Warren's resources for the cache.
//
// It decodes each resource once, as it arrives. client-go reads the text of an event six times over. It also holds a
// whole list, and all its objects before they are trimmed, which takes several times the memory of the cache.
// Asking for pages would bound that too, but is five times the work for the API server.
package feed

import (
	"context"
	"io"
	"net/http"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/warrenmq/warren/api/v1beta1"
)

// Client reads from one API server.
type Client struct{ api *rest.RESTClient }

// NewClient does not connect yet.
func NewClient(config *rest.Config, scheme *runtime.Scheme) (Client, error) {
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/apis", &v1beta1.GroupVersion
	config.ContentType, config.NegotiatedSerializer = runtime.ContentTypeJSON, serializer.NewCodecFactory(scheme).WithoutConversion()
	api, err := rest.RESTClientFor(config)
	return Client{api}, err
}

// Of gives the source for an informer of all resources like an empty one. It calls trim for each that is listed.
func (c Client) Of(empty v1beta1.Resource, trim func(metav1.Object)) *toolscache.ListWatch {
	plural, _ := meta.UnsafeGuessKindToResource(v1beta1.GroupVersion.WithKind(reflect.TypeOf(empty).Elem().Name()))
	get := func(ctx context.Context, options metav1.ListOptions) (io.ReadCloser, error) {
		return c.api.Get().Resource(plural.Resource).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Stream(ctx)
	}
	return &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			reply, err := get(ctx, options)
			if err != nil {
				return nil, err
			}
			defer reply.Close()
			return newDecoder(reply, empty).list(trim)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.Watch = true
			reply, err := get(ctx, options)
			if utilnet.IsProbableEOF(err) || utilnet.IsTimeout(err) {
				return emptyWatch(ctx), nil
			} else if err != nil {
				return nil, err
			}
			reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
			return watch.NewStreamWatcher(newDecoder(reply, empty), reporter), nil
		},
	}
}

// emptyWatch has the informer go on from its last version. After an error, or a watch of under a second, it would list everything again.
func emptyWatch(ctx context.Context) watch.Interface {
	select {
	case <-ctx.Done():
	case <-time.After(time.Second):
	}
	return watch.NewEmptyWatch()
}
