package brokerclient

import (
	"cmp"
	"context"
	"slices"
	"sync"
)

// View is a Client that remembers what it has read, until an event or a new listing says otherwise.
// It remembers only what exists: that something is missing, it always asks the broker.
type View struct {
	*Client
	observer Observer
	// listed has the last listing of each kind, and news says that one has changed and is yet to be reported. Only relist uses them.
	listed map[Kind]kindListing
	news   bool

	mu    sync.Mutex // guards the rest
	kinds map[Kind]*knownKind
	clock uint64
	reads map[*read]struct{}
	// listedAt is the clock at the start of the last listing that came to its end.
	listedAt uint64
	// untold is for the next such listing to report.
	untold findings
}

// knownKind is what the view has of one kind.
type knownKind struct {
	groups map[Key]group
	// touched says that groups is no longer just what the last listing had.
	touched bool
}

// group is the objects under one Key.Group.
type group struct {
	objects []Object
	// readAt is the view's clock when their reading began, or 0 if they are from the last listing.
	readAt uint64
	// foundAt is, for listed objects, when they were last read by themselves, or were listed after the view had lacked them.
	foundAt uint64
}

// read is a call under way. Its answer is not kept for the groups that changed meanwhile.
type read struct {
	at       uint64
	outdated map[Key]bool
}

func newView(client *Client, observer Observer) *View {
	v := &View{Client: client, observer: observer, listed: map[Kind]kindListing{}, kinds: map[Kind]*knownKind{}, reads: map[*read]struct{}{}}
	for kind := range readers {
		v.kinds[kind] = &knownKind{groups: map[Key]group{}}
	}
	return v
}

// Find gives the object with this key, or nil.
func (v *View) Find(ctx context.Context, key Key) (Object, error) {
	if object := v.Cached(key); object != nil {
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
		known := v.kinds[id.Kind]
		if doubted, had := known.groups[id]; had {
			v.untold.compare(id, doubted.objects, objects) // the next listing will see no difference
		}
		known.groups[id], known.touched = group{objects: objects, readAt: r.at}, true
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
	if known := v.kinds[key.Kind]; known != nil {
		delete(known.groups, key)
		known.touched = true
	}
	for r := range v.reads {
		r.outdated[key] = true
	}
}

// Changed forgets an object and tells the observer. Call it after a write, since not every broker sends events.
func (v *View) Changed(key Key) {
	v.Invalidate(key)
	v.observer.Changed(key.Group())
}

// Cached is Find that never asks the broker, and so also gives nil for what the view does not know.
func (v *View) Cached(key Key) Object {
	v.mu.Lock()
	defer v.mu.Unlock()
	remembered := v.group(key.Group())
	// What an object needs may have been removed and made again, taking the object with it, and no event says so.
	for _, need := range key.Dependencies() {
		if parent := v.group(need); parent.objects == nil || max(parent.readAt, parent.foundAt) > remembered.readAt {
			return nil
		}
	}
	return pick(remembered.objects, key)
}

// group gives one with its readAt filled in, and without objects if the view lacks it.
func (v *View) group(id Key) (g group) {
	if known := v.kinds[id.Kind]; known != nil {
		g = known.groups[id]
	}
	g.readAt = cmp.Or(g.readAt, v.listedAt)
	return g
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
