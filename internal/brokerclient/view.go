package brokerclient

import (
	"context"
	"reflect"
	"slices"
	"sync"
)

// View is a Client that remembers what it has read, until an event or a new listing says otherwise.
// It remembers only what exists: that something is missing, it always asks the broker.
type View struct {
	*Client
	observer Observer

	mu     sync.Mutex // guards the rest
	groups map[Key]group
	clock  uint64
	reads  map[*read]struct{}
}

// group is the objects under one Key.Group, and the view's clock when their reading began.
type group struct {
	objects []Object
	readAt  uint64
}

// read is a call under way. Its answer is not kept for the groups that changed meanwhile.
type read struct {
	at       uint64
	outdated map[Key]bool
}

func newView(client *Client, observer Observer) *View {
	return &View{Client: client, observer: observer, groups: map[Key]group{}, reads: map[*read]struct{}{}}
}

// Find gives the object with this key, or nil.
func (v *View) Find(ctx context.Context, key Key) (Object, error) {
	if object := v.cached(key); object != nil {
		return object, nil
	}
	for _, need := range key.Dependencies() {
		if object, err := v.Find(ctx, need); object == nil {
			return nil, err
		}
	}
	r := v.begin()
	defer v.end(r)
	objects, err := v.Read(ctx, key)
	if err != nil {
		return nil, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if id := key.Group(); len(objects) > 0 && !r.outdated[id] {
		v.groups[id] = group{objects, r.at}
	}
	return pick(objects, key), nil
}

// Refresh is Find that asks the broker, whatever is cached.
func (v *View) Refresh(ctx context.Context, key Key) (Object, error) {
	v.Invalidate(key)
	return v.Find(ctx, key)
}

// Invalidate makes the next Find ask the broker, for this object and for all that need it.
func (v *View) Invalidate(key Key) {
	key = key.Group()
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.groups, key)
	for r := range v.reads {
		r.outdated[key] = true
	}
}

// Changed forgets an object and tells the observer. Call it after a write, since not every broker sends events.
func (v *View) Changed(key Key) {
	v.Invalidate(key)
	v.observer.Changed(key.Group())
}

func (v *View) cached(key Key) Object {
	v.mu.Lock()
	defer v.mu.Unlock()
	remembered := v.groups[key.Group()]
	// What an object needs may have been removed and made again, taking the object with it, and no event says so.
	for _, need := range key.Dependencies() {
		if parent, known := v.groups[need]; !known || parent.readAt > remembered.readAt {
			return nil
		}
	}
	return pick(remembered.objects, key)
}

func pick(objects []Object, key Key) Object {
	if i := slices.IndexFunc(objects, func(o Object) bool { return o.Key() == key }); i >= 0 {
		return objects[i]
	}
	return nil
}

func (v *View) begin() *read {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.clock++
	r := &read{at: v.clock, outdated: map[Key]bool{}}
	v.reads[r] = struct{}{}
	return r
}

func (v *View) end(r *read) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.reads, r)
}

// Listing is all that a broker has, and how that differs from what the view had.
type Listing struct {
	Objects []Object
	// Differing has the groups that have come, gone or changed. Recounted has those that differ only in
	// their counts, or in the policy that governs them.
	Differing, Recounted []Key
}

// relist replaces the view by a full listing.
func (v *View) relist(ctx context.Context) (Listing, error) {
	r := v.begin()
	defer v.end(r)
	objects, err := v.List(ctx)
	if err != nil {
		return Listing{}, err
	}
	listed := make(map[Key]group, len(objects))
	for _, object := range objects {
		id := object.Key().Group()
		listed[id] = group{append(listed[id].objects, object), r.at}
	}
	differing, recounted := v.replace(listed, r)
	return Listing{objects, differing, recounted}, nil
}

func (v *View) replace(listed map[Key]group, r *read) (differing, recounted []Key) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for id := range r.outdated {
		delete(listed, id)
	}
	for id, old := range v.groups {
		if old.readAt > r.at {
			listed[id] = old
		} else if _, still := listed[id]; !still {
			differing = append(differing, id)
		}
	}
	for id, now := range listed {
		switch before := v.groups[id].objects; {
		case reflect.DeepEqual(before, now.objects):
		case slices.EqualFunc(before, now.objects, func(a, b Object) bool { return reflect.DeepEqual(withoutCounts(a), withoutCounts(b)) }):
			recounted = append(recounted, id)
		default:
			differing = append(differing, id)
		}
	}
	v.groups = listed
	return differing, recounted
}
