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
	// settled says that the listing before had the same replies, so the next probably will.
	settled bool
}

// relist brings the view up to date with a full listing. Decoding is most of the cost of one, so a kind that has
// settled is decoded again only when the broker's replies have changed.
func (v *View) relist(ctx context.Context) (Listing, error) {
	r := v.begin()
	defer v.end(r)
	listed, decoded, news := map[Kind]kindListing{}, map[Kind]map[Key]group{}, false
	for _, kind := range kindsInOrder() {
		last := v.listed[kind]
		if listed[kind] = last; last.settled && !v.isTouched(kind) && v.repliesAgain(ctx, last.replies) {
			continue
		}
		now, err := v.listKind(ctx, kind, last)
		if err != nil {
			return Listing{}, err
		}
		listed[kind], decoded[kind] = now, grouped(now.objects)
		news = news || !reflect.DeepEqual(now.objects, last.objects)
	}
	v.listed = listed
	listing := v.replace(decoded, r)
	if news || len(listing.Differing)+len(listing.Recounted) > 0 {
		listing.Objects = []Object{}
		for _, kind := range kindsInOrder() {
			listing.Objects = append(listing.Objects, listed[kind].objects...)
		}
	}
	return listing, nil
}

func (v *View) listKind(ctx context.Context, kind Kind, last kindListing) (now kindListing, err error) {
	now.objects, err = readers[kind].list(notingReplies(ctx, &now.replies), v.Client)
	// A shovel's rate may be worked out here, and falls while the replies stay the same.
	now.settled = kind != KindShovel && slices.EqualFunc(now.replies, last.replies, (*replyDigest).equal)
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

// replace gives some kinds the groups that were listed, except where the view has learnt something since r began.
func (v *View) replace(decoded map[Kind]map[Key]group, r *read) (changes Listing) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for kind, listed := range decoded {
		now := &knownKind{groups: listed}
		for id := range r.outdated {
			if id.Kind == kind {
				delete(listed, id)
				now.touched = true
			}
		}
		before := v.kinds[kind].groups
		for id, old := range before {
			if old.readAt > r.at {
				listed[id], now.touched = old, true
			} else if _, still := listed[id]; !still {
				changes.Differing = append(changes.Differing, id)
			}
		}
		for id, g := range listed {
			switch old := before[id].objects; {
			case reflect.DeepEqual(old, g.objects):
			case slices.EqualFunc(old, g.objects, func(a, b Object) bool { return reflect.DeepEqual(withoutCounts(a), withoutCounts(b)) }):
				changes.Recounted = append(changes.Recounted, id)
			default:
				changes.Differing = append(changes.Differing, id)
			}
		}
		v.kinds[kind] = now
	}
	v.listedAt = r.at
	return changes
}
