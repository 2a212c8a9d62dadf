package management

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
)

// limitSet is limits as a file may have them. One that is null is absent, and not zero.
type limitSet catalog.Limits

func (l *limitSet) UnmarshalJSON(text []byte) error {
	var given map[string]*integer
	if err := json.Unmarshal(text, &given); err != nil && string(text) != "[]" {
		return fmt.Errorf("limits must be an object of whole numbers, not %.80s", text)
	}
	if *l == nil {
		*l = limitSet{}
	}
	for name, limit := range given {
		if limit != nil {
			(*l)[name] = int64(*limit)
		}
	}
	return nil
}

type limitsView struct {
	Vhost string         `json:"vhost,omitempty"`
	User  string         `json:"user,omitempty"`
	Value catalog.Limits `json:"value"`
}

func (r *request) vhostLimits() (views []limitsView, err error) {
	vhosts, err := r.vhosts()
	for _, v := range vhosts {
		if len(v.Limits) > 0 {
			views = append(views, limitsView{Vhost: v.Name, Value: v.Limits})
		}
	}
	return views, err
}

// listUserLimits shows a tenant only its own, as the others would give away who they are.
func (r *request) listUserLimits() (any, error) {
	name, named := r.parameters["user"]
	users := []*auth.User{r.user}
	switch {
	case named && name != r.user.Name && !r.user.SeesEveryVhost():
		return nil, unauthorized("user '%s' may see only its own limits", r.user.Name)
	case named:
		user, err := r.Engine.User(name)
		if err != nil {
			return nil, err
		}
		users[0] = user
	case r.user.SeesEveryVhost():
		users = r.Engine.Users()
	}
	var views []limitsView
	for _, user := range users {
		if len(user.Limits) > 0 {
			views = append(views, limitsView{User: user.Name, Value: user.Limits})
		}
	}
	return views, nil
}

// readLimit gives the change that a PUT or a DELETE of one limit asks for.
func (r *request) readLimit() (func(*catalog.Limits), error) {
	if r.http.Method == http.MethodDelete {
		return func(limits *catalog.Limits) { delete(*limits, r.name()) }, nil
	}
	var body struct {
		Value integer `json:"value"`
	}
	err := r.decode(&body, "value")
	return func(limits *catalog.Limits) { *limits = limits.With(catalog.Limits{r.name(): int64(body.Value)}) }, err
}

func (r *request) setVhostLimit() (any, error) {
	change, err := r.readLimit()
	if err != nil {
		return nil, err
	}
	return r.changeVhost(func(spec *catalog.Vhost) { change(&spec.Limits) })
}

func (r *request) setUserLimit() (any, error) {
	change, err := r.readLimit()
	if err != nil {
		return nil, err
	}
	_, err = r.Engine.PutUser(r.user.Name, r.parameters["user"], func(user *auth.User, exists bool) error {
		if !exists {
			return r.missingReference(&engine.Error{Kind: engine.NotFound, Text: "user '" + user.Name + "' not found"})
		}
		change(&user.Limits)
		return nil
	})
	return nil, err
}
