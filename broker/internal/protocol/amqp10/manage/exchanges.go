package manage

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/internal/arguments"
)

var errDefaultExchange = fail(http.StatusForbidden, "operation not permitted on the default exchange")

func (n *Node) declareExchange(name string, body codec.Value) error {
	x := catalog.Exchange{Name: name, Type: arguments.Direct, Durable: true}
	err := properties{"type": &x.Type, "durable": &x.Durable, "auto_delete": &x.AutoDelete, "internal": &x.Internal, "arguments": &x.Arguments}.
		read("exchange", body)
	switch err := cmp.Or(err, checkName("exchange", name)); {
	case err != nil:
		return err
	case !slices.Contains(engine.ExchangeTypes(), x.Type):
		return fail(http.StatusBadRequest, "invalid exchange type '%.255s'", x.Type)
	case name == "":
		return errDefaultExchange
	case isReserved(name) && engine.KindOf(n.Conn.CheckExchange(name)) == engine.NotFound:
		return reservedError("exchange", name)
	}
	_, err = n.Conn.DeclareExchange(x)
	return withStatus(err, engine.Precondition, http.StatusConflict)
}

func (n *Node) deleteExchange(name string) error {
	switch err := checkName("exchange", name); {
	case err != nil:
		return err
	case name == "":
		return errDefaultExchange
	case isReserved(name):
		return reservedError("exchange", name)
	}
	_, err := n.Conn.DeleteExchange(name, false)
	return err
}
