package management

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/internal/arguments"
)

type vhostMetadata struct {
	Description      string  `json:"description"`
	Tags             tagList `json:"tags"`
	DefaultQueueType string  `json:"default_queue_type"`
	Protected        flag    `json:"protected_from_deletion"`
}

// vhostDefinition is a vhost as it is made, exported and imported. RabbitMQ has its settings in two places.
type vhostDefinition struct {
	Name string `json:"name"`
	vhostMetadata
	Metadata vhostMetadata `json:"metadata"`
	Tracing  *flag         `json:"tracing"`
}

func defineVhost(v *engine.VhostState) vhostDefinition {
	settings := vhostMetadata{v.Description, v.Tags, cmp.Or(v.DefaultQueueType, arguments.Classic), flag(v.Protected)}
	return vhostDefinition{Name: v.Name, vhostMetadata: settings, Metadata: settings, Tracing: new(flag(v.IsTraced()))}
}

func (d *vhostDefinition) spec() catalog.Vhost {
	spec := catalog.Vhost{
		Name: d.Name, Description: cmp.Or(d.Description, d.Metadata.Description), Tags: d.Tags,
		DefaultQueueType: cmp.Or(d.DefaultQueueType, d.Metadata.DefaultQueueType), Protected: bool(d.Protected || d.Metadata.Protected),
		Tracing: (*bool)(d.Tracing),
	}
	if spec.Tags == nil {
		spec.Tags = d.Metadata.Tags
	}
	if spec.DefaultQueueType == "undefined" { // how some releases of RabbitMQ export none
		spec.DefaultQueueType = ""
	}
	return spec
}

type vhostView struct {
	vhostDefinition
	ClusterState map[string]string `json:"cluster_state"`
	summaryView
	Stats clientStats `json:"message_stats"`

	Bytes         int64  `json:"message_bytes"`
	Blocked       bool   `json:"blocked"`
	BlockedReason string `json:"blocked_reason,omitempty"`
	// Permitted says that the user who asks has permissions in it.
	Permitted bool `json:"permitted"`
}

func (r *request) viewVhost(v *engine.VhostState) vhostView {
	view := vhostView{
		vhostDefinition: defineVhost(v), ClusterState: map[string]string{r.Node.Name: "running"},
		summaryView: r.viewSummary(&v.Summary), Stats: viewClientStats(&v.Traffic), Bytes: v.Bytes,
	}
	if v.Alarm != nil {
		view.Blocked, view.BlockedReason = true, v.Alarm.Cause()
	}
	return view
}

// vhosts gives the one in the path, or all that the user may see.
func (r *request) vhosts() ([]engine.VhostState, error) {
	return collectFromVhosts(r, func(name string) ([]engine.VhostState, error) {
		v, err := r.Engine.Vhost(name)
		if err != nil {
			return nil, err
		}
		return []engine.VhostState{v}, nil
	})
}

func (r *request) vhostViews() ([]vhostView, error) {
	vhosts, err := r.vhosts()
	views, own := mapSlice(vhosts, r.viewVhost), r.Engine.VhostsOf(r.identity)
	for i := range views {
		_, views[i].Permitted = slices.BinarySearch(own, views[i].Name)
	}
	return views, err
}

func (r *request) putVhost() (any, error) {
	var body vhostDefinition
	if err := r.decode(&body); err != nil {
		return nil, err
	}
	return putResult(r.Engine.PutVhost(r.user.Name, r.vhost(), func(spec *catalog.Vhost, _ bool) error {
		spec.Update(body.spec())
		return nil
	}))
}

// changeVhost edits the vhost in the path, which must exist.
func (r *request) changeVhost(edit func(*catalog.Vhost)) (any, error) {
	_, err := r.Engine.PutVhost(r.user.Name, r.vhost(), func(spec *catalog.Vhost, exists bool) error {
		if !exists {
			return errNotFound
		}
		edit(spec)
		return nil
	})
	return nil, err
}

func (r *request) protectVhost() (any, error) {
	return r.changeVhost(func(spec *catalog.Vhost) { spec.Protected = r.http.Method == http.MethodPost })
}

// startVhost has nothing to do for a vhost that exists, since none can stop by itself.
func (r *request) startVhost() (any, error) {
	_, vhostErr := r.Engine.Vhost(r.vhost())
	_, err := r.member()
	return nil, cmp.Or(vhostErr, err)
}

func (r *request) deleteVhost() (any, error) { return r.deleteVhostIf(false) }

func (r *request) deleteVhostIf(drained bool) (any, error) {
	err := r.Engine.DeleteVhost(r.user.Name, r.vhost(), drained)
	if errors.Is(err, engine.ErrProtected) {
		return nil, refuse(http.StatusPreconditionFailed, "precondition_failed", "%v", err)
	}
	return nil, err
}

func (r *request) deleteDrainedVhost() (any, error) { return r.deleteVhostIf(true) }
