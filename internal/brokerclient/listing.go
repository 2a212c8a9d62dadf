package brokerclient

import (
	"context"
	"reflect"
	"slices"
)

// Listing is all that a broker has, and how that differs from what the view had.
type Listing struct {
	// Objects is nil if the broker has just what the last listing had, and so had the view.
	Objects []Object
	// Differing has the groups that have come, gone or changed. Recounted has those that differ only in
	// their counts, or in the policy that governs them.
	Differing, Recounted []Key
}

// kindListing is the objects of one kind, and the replies that they were read from.
type kindListing struct {
	objects []Object
	replies []*replyDigest
	// settled says that the next listing is likely to have the same replies, since the one before had, if there was one.
	settled bool
}

// findings are differences between the broker and the view.
type findings struct{ differing, recounted []Key }

func (f *findings) compare(id Key, old, now []Object) {
	switch {
	case reflect.DeepEqual(old, now):
	case slices.EqualFunc(old, now, func(a, b Object) bool { return reflect.DeepEqual(withoutCounts(a), withoutCounts(b)) }):
		f.recounted = append(f.recounted, id)
	default:
		f.differing = append(f.differing, id)
	}
}

// relist brings the view up to date with a full listing, a kind at a time to spare memory. Decoding is most of the
// cost, so a kind that has settled is decoded again only when the broker's replies have changed.
func (v *View) relist(ctx context.Context) (Listing, error) {
	r := v.begin()
	defer v.end(r)
	for _, kind := range kindsInOrder() {
		last := v.listed[kind]
		if last.settled && !v.isTouched(kind) && v.repliesAgain(ctx, last.replies) {
			continue
		}
		now, err := v.listKind(ctx, kind, last)
		if err != nil {
			return Listing{}, err
		}
		v.listed[kind], v.news = now, v.news || !reflect.DeepEqual(now.objects, last.objects)
		v.replace(kind, grouped(now.objects), r)
	}
	found := v.complete(r)
	listing := Listing{Differing: found.differing, Recounted: found.recounted}
	if v.news || len(listing.Differing)+len(listing.Recounted) > 0 {
		count := 0
		for _, listed := range v.listed {
			count += len(listed.objects)
		}
		listing.Objects = make([]Object, 0, count)
		for _, kind := range kindsInOrder() {
			listing.Objects = append(listing.Objects, v.listed[kind].objects...)
		}
	}
	v.news = false
	return listing, nil
}

func (v *View) listKind(ctx context.Context, kind Kind, last kindListing) (now kindListing, err error) {
	now.objects, err = readers[kind].list(notingReplies(ctx, &now.replies), v.Client)
	now.settled = !readers[kind].timeBound && (last.replies == nil || slices.EqualFunc(now.replies, last.replies, (*replyDigest).equal))
	return now, err
}

func (v *View) isTouched(kind Kind) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.kinds[kind].touched
}

func grouped(objects []Object) map[Key]group {
	groups := make(map[Key]group, len(objects))
	for _, object := range objects {
		id := object.Key().Group()
		groups[id] = group{objects: append(groups[id].objects, object)}
	}
	return groups
}

// replace gives a kind the groups that were listed, except where the view has learnt something since r began.
func (v *View) replace(kind Kind, listed map[Key]group, r *read) {
	v.mu.Lock()
	defer v.mu.Unlock()
	before, now := v.kinds[kind].groups, &knownKind{groups: listed}
	for id := range r.outdated {
		if id.Kind == kind {
			delete(listed, id)
			now.touched = true
		}
	}
	if v.kinds[kind] = now; v.listedAt == 0 {
		return // nobody has had the view yet
	}
	for id, g := range listed {
		old, had := before[id]
		if old.readAt > r.at {
			continue
		}
		if g.foundAt = max(old.readAt, old.foundAt); !had {
			g.foundAt = r.at
		}
		listed[id] = g
		v.untold.compare(id, old.objects, g.objects)
	}
	for id, old := range before {
		if old.readAt > r.at {
			listed[id], now.touched = old, true
		} else if _, still := listed[id]; !still {
			v.untold.compare(id, old.objects, nil)
		}
	}
}

// complete ends a listing, and gives all differences that have been found since the last.
func (v *View) complete(r *read) (found findings) {
	v.mu.Lock()
	defer v.mu.Unlock()
	found, v.untold, v.listedAt = v.untold, findings{}, r.at
	return found
}
