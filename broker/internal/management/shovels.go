package management

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/shovel"
)

// shovelView is a shovel's status. It never has a password.
type shovelView struct {
	Name      string       `json:"name"`
	Vhost     string       `json:"vhost"`
	Type      string       `json:"type"`
	Node      string       `json:"node"`
	Timestamp string       `json:"timestamp"`
	State     shovel.State `json:"state"`
	Flow      string       `json:"blocked_status"`
	Reason    string       `json:"reason,omitempty"`
	Forwarded uint64       `json:"forwarded"`
	Rate      float64      `json:"rate"`
	Pending   int          `json:"pending"`
	// Remaining is a number, or "unlimited".
	Remaining        any `json:"remaining"`
	RemainingUnacked any `json:"remaining_unacked"`

	SrcURI       string  `json:"src_uri"`
	SrcProtocol  string  `json:"src_protocol"`
	SrcQueue     string  `json:"src_queue,omitempty"`
	SrcExchange  *string `json:"src_exchange,omitempty"`
	SrcKey       *string `json:"src_exchange_key,omitempty"`
	DestURI      string  `json:"dest_uri"`
	DestProtocol string  `json:"dest_protocol"`
	DestQueue    string  `json:"dest_queue,omitempty"`
	DestExchange *string `json:"dest_exchange,omitempty"`
	DestKey      *string `json:"dest_exchange_key,omitempty"`
}

func (r *request) viewShovel(s *shovel.Status) shovelView {
	v := shovelView{
		Name: s.Name, Vhost: s.Vhost, Type: "dynamic", Node: r.Node.Name, Timestamp: s.Since.UTC().Format(time.DateTime),
		State: s.State, Flow: "running", Reason: s.Reason, Forwarded: s.Forwarded, Rate: s.Rate, Pending: s.Pending,
		Remaining: "unlimited", RemainingUnacked: "unlimited", SrcURI: s.SourceURI, DestURI: s.DestinationURI,
	}
	if s.Blocked {
		v.Flow = "blocked"
	}
	if s.Remaining >= 0 {
		v.Remaining, v.RemainingUnacked = s.Remaining, s.Remaining
	}
	if d := s.Definition; d != nil {
		from, to := &d.Source, &d.Destination
		v.SrcProtocol, v.SrcQueue, v.SrcExchange, v.SrcKey = from.Protocol, from.Queue, from.Exchange, from.Key
		v.DestProtocol, v.DestQueue, v.DestExchange, v.DestKey = to.Protocol, to.Queue, to.Exchange, to.Key
	}
	return v
}

// shovelFilter picks the shovels that the path names and the user may see. It fails if the path's vhost is missing.
func (r *request) shovelFilter() (func(vhost, name string) bool, error) {
	var err error
	if vhost, named := r.parameters["vhost"]; named {
		_, err = r.Engine.Vhost(vhost)
	}
	maySee := r.maySee()
	return func(vhost, name string) bool {
		return r.pathMatches("vhost", vhost) && r.pathMatches("name", name) && maySee(vhost)
	}, err
}

func (r *request) shovelViews() ([]shovelView, error) {
	wanted, err := r.shovelFilter()
	return mapSlice(slices.DeleteFunc(r.Shovels.Statuses(), func(s shovel.Status) bool { return !wanted(s.Vhost, s.Name) }), r.viewShovel), err
}

func (r *request) shovelParameters(withPasswords bool) ([]parameterDefinition[any], error) {
	wanted, err := r.shovelFilter()
	stored := slices.DeleteFunc(r.Engine.Shovels(), func(s catalog.Shovel) bool { return !wanted(s.Vhost, s.Name) })
	return mapSlice(stored, func(s *catalog.Shovel) parameterDefinition[any] {
		if !withPasswords {
			s.Definition = shovel.Redact(s.Definition)
		}
		return parameterDefinition[any]{Component: shovelComponent, Vhost: s.Vhost, Name: s.Name, Value: s.Definition, User: &s.User}
	}), err
}

// getShovel has both the status and the definition, since RabbitMQ's releases differ in which they give here.
func (r *request) getShovel() (any, error) {
	status, statusErr := first(r.shovelViews())
	parameter, err := first(r.shovelParameters(false))
	return struct {
		shovelView
		Component string `json:"component"`
		Value     any    `json:"value"`
	}{status, shovelComponent, parameter.Value}, cmp.Or(statusErr, err)
}

// parseShovel gives the definition in the form that is stored.
func parseShovel(value json.RawMessage) (*shovel.Definition, json.RawMessage, error) {
	var compact bytes.Buffer
	if err := json.Compact(&compact, value); err != nil {
		return nil, nil, err
	}
	d, err := shovel.Parse(compact.Bytes())
	if err != nil {
		return nil, nil, fmt.Errorf("invalid shovel: %w", err)
	}
	return d, compact.Bytes(), nil
}

func (r *request) putShovel() (any, error) {
	var body parameterDefinition[json.RawMessage]
	if err := r.decode(&body, "value"); err != nil {
		return nil, err
	}
	d, stored, err := parseShovel(body.Value)
	if err != nil {
		return nil, badRequest("%v", err)
	}
	if what := d.AdministratorsOnly(); what != "" && !r.user.HasTag(adminTags...) {
		return nil, unauthorized("user '%s' needs the tag %s for a shovel with %s", r.user.Name, adminTags[0], what)
	}
	if _, err := r.Engine.Vhost(r.vhost()); err != nil {
		return nil, err
	}
	for _, a := range slices.Concat(d.Source.Addresses, d.Destination.Addresses) {
		if !a.IsLocal() {
			continue
		}
		if _, err := r.Engine.ConnectForRequest(r.identity, a.Vhost()); err != nil {
			return nil, badRequest("the shovel cannot use %s: %v", a, err)
		}
	}
	return putResult(r.Shovels.Put(catalog.Shovel{Vhost: r.vhost(), Name: r.name(), User: r.user.Name, Definition: stored}))
}

func (r *request) deleteShovel() (any, error) {
	return nil, r.Shovels.Delete(r.user.Name, r.vhost(), r.name())
}

func (r *request) restartShovel() (any, error) { return nil, r.Shovels.Restart(r.vhost(), r.name()) }

// readShovel keeps the user that an export names, so that a tenant's shovel does not gain the importer's rights.
func (im *importer) readShovel(p *parameterDefinition[json.RawMessage]) error {
	_, stored, err := parseShovel(p.Value)
	if err != nil {
		return fmt.Errorf("'%s': %w", p.Name, err)
	}
	im.Shovels = append(im.Shovels, catalog.Shovel{Vhost: p.Vhost, Name: p.Name, User: *cmp.Or(p.User, &im.by), Definition: stored})
	return nil
}
