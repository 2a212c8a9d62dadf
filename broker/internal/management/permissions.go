package management

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/engine"
)

// checkUser fails if the path names a user that does not exist.
func (r *request) checkUser() (err error) {
	if name, named := r.parameters["user"]; named {
		_, err = r.Engine.User(name)
	}
	return err
}

// missingReference makes it a bad request, as RabbitMQ does, to give something to a user or in a vhost that does not exist.
func (r *request) missingReference(err error) error {
	if engine.KindOf(err) == engine.NotFound && r.http.Method == http.MethodPut {
		return badRequest("%v", err)
	}
	return err
}

func (r *request) permissions() ([]auth.Permission, error) {
	all, err := collectFromVhosts(r, r.Engine.Permissions)
	return slices.DeleteFunc(all, func(p auth.Permission) bool { return !r.pathMatches("user", p.User) }), cmp.Or(err, r.checkUser())
}

func (r *request) putPermission() (any, error) {
	var p auth.Permission
	if err := r.decode(&p, "configure", "write", "read"); err != nil {
		return nil, err
	}
	p.Vhost, p.User = r.vhost(), r.parameters["user"]
	created, err := r.Engine.PutPermission(r.user.Name, p)
	return putResult(created, r.missingReference(err))
}

func (r *request) deletePermission() (any, error) {
	return nil, r.Engine.DeletePermission(r.user.Name, r.vhost(), r.parameters["user"])
}

func (r *request) topicPermissions() ([]auth.TopicPermission, error) {
	all, err := collectFromVhosts(r, r.Engine.TopicPermissions)
	return slices.DeleteFunc(all, func(p auth.TopicPermission) bool {
		return !r.pathMatches("user", p.User) || !r.pathMatches("exchange", p.Exchange)
	}), cmp.Or(err, r.checkUser())
}

func (r *request) getTopicPermissions() (any, error) {
	topics, err := r.topicPermissions()
	_, err = first(topics, err)
	return topics, err
}

func (r *request) putTopicPermission() (any, error) {
	var p auth.TopicPermission
	if err := r.decode(&p, "exchange", "write", "read"); err != nil {
		return nil, err
	}
	p.Vhost, p.User = r.vhost(), r.parameters["user"]
	created, err := r.Engine.PutTopicPermission(r.user.Name, p)
	return putResult(created, r.missingReference(err))
}

func (r *request) deleteTopicPermissions() (any, error) {
	var exchanges []string
	if exchange, named := r.parameters["exchange"]; named {
		exchanges = append(exchanges, exchange)
	}
	return nil, r.Engine.DeleteTopicPermissions(r.user.Name, r.vhost(), r.parameters["user"], exchanges...)
}
