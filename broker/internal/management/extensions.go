package management

import (
	"cmp"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

// extensions names, in the overview, what Warren can do and RabbitMQ cannot. Their routes lie
// under /api/warren, so that RabbitMQ never takes a guarded delete for a plain one.
var extensions = []string{
	"edit-arguments", "delete-if-drained", "replace-binding", "explain-route", "browse-messages", "move-messages", "mark-managed", "imports", "max-bytes",
}

func (r *request) editQueue() (any, error) {
	return r.editArguments(r.name(), (*engine.Connection).EditQueue)
}

func (r *request) editExchange() (any, error) {
	return r.editArguments(r.exchange(), (*engine.Connection).EditExchange)
}

func (r *request) editArguments(name string, edit func(*engine.Connection, string, message.Table) error) (any, error) {
	var body struct {
		Arguments table `json:"arguments"`
	}
	c, err := r.connect()
	if err := cmp.Or(err, r.decode(&body, "arguments")); err != nil {
		return nil, err
	}
	return nil, edit(c, name, message.Table(body.Arguments))
}

func (r *request) deleteDrainedQueue() (any, error) {
	return r.deleteQueueIf(engine.DeleteIf{Drained: true})
}

func (r *request) deleteDrainedVhost() (any, error) { return r.deleteVhostIf(true) }

func (r *request) replaceBinding() (any, error) {
	var body struct {
		Old importDefinition `json:"old"`
		New importDefinition `json:"new"`
	}
	invalid := r.decode(&body, "old", "new")
	if invalid == nil && (body.Old.SourceVhost != "" || body.New.SourceVhost != "") {
		return nil, r.replaceImport(&body.Old, &body.New)
	}
	c, err := r.connect()
	if err := cmp.Or(err, invalid); err != nil {
		return nil, err
	}
	old, oldErr := body.Old.spec()
	replacement, err := body.New.spec()
	if err := cmp.Or(oldErr, err); err != nil {
		return nil, err
	}
	return nil, c.ReplaceBinding(old, replacement)
}
