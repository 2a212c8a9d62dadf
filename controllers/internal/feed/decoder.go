package feed

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/warrenmq/warren/api/v1beta1"
)

// decoder reads a list or the events of a watch, whose objects are like an empty one.
type decoder struct {
	reply io.Closer
	json  *json.Decoder
	empty v1beta1.Resource
}

func newDecoder(reply io.ReadCloser, empty v1beta1.Resource) *decoder {
	return &decoder{reply, json.NewDecoder(reply), empty}
}

// list trims each item before it reads the next.
func (d *decoder) list(trim func(metav1.Object)) (*internalversion.List, error) {
	list := &internalversion.List{}
	return list, d.fields(func(name json.Token) error {
		switch name {
		case "metadata":
			return d.json.Decode(&list.ListMeta)
		case "items":
			return d.each('[', func() error {
				resource, err := d.resource()
				trim(resource)
				list.Items = append(list.Items, resource)
				return err
			})
		}
		return d.json.Decode(new(json.RawMessage))
	})
}

// Decode gives the next event. The API server writes its type before its object.
func (d *decoder) Decode() (event watch.EventType, object runtime.Object, err error) {
	err = d.fields(func(name json.Token) (err error) {
		switch {
		case name == "type":
			return d.json.Decode(&event)
		case name != "object":
			return d.json.Decode(new(json.RawMessage))
		case event == "":
			return errors.New("an event from the API server has no type before its object")
		case event == watch.Error:
			object = &metav1.Status{}
			return d.json.Decode(object)
		}
		object, err = d.resource()
		return err
	})
	if err == nil && object == nil {
		err = errors.New("an event from the API server has no object")
	}
	return event, object, err
}

// Close ends the watch.
func (d *decoder) Close() { d.reply.Close() }

func (d *decoder) resource() (v1beta1.Resource, error) {
	resource := d.empty.DeepCopyObject().(v1beta1.Resource)
	err := d.json.Decode(resource)
	resource.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{}) // as client-go leaves it
	return resource, err
}

// fields has value read that of each field of an object.
func (d *decoder) fields(value func(name json.Token) error) error {
	return d.each('{', func() error {
		name, err := d.json.Token()
		if err != nil {
			return err
		}
		return value(name)
	})
}

// each calls next for each field of an object, or each element of an array.
func (d *decoder) each(opening json.Delim, next func() error) error {
	if token, err := d.json.Token(); token != opening {
		return cmp.Or(err, fmt.Errorf("a reply from the API server has %v in the place of %s", token, opening))
	}
	for d.json.More() {
		if err := next(); err != nil {
			return err
		}
	}
	_, err := d.json.Token()
	return err
}
