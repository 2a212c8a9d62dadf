package workload

import (
	"io"
	"net/http"
	"os"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/bench/broker/internal/server"
)

// backUp reads the backup as fast as it comes.
func (r *bulkRun) backUp() { r.get("http", "/api/warren/backup", io.Discard) }

// saveAndPurge leaves an empty vhost, and a backup of it in a file. The default vhost stays in use.
func (r *bulkRun) saveAndPurge() {
	r.send(http.MethodPut, "/vhosts/restored", object{})
	conn, err := amqp.Dial("amqp://" + server.User + ":" + server.Password + "@" + r.broker.Addr("amqp") + "/restored")
	r.must(err)
	r.atEnd(conn.Close)
	r.control = r.channel(conn)
	_, err = r.control.QueueDeclare("source", true, false, false, false, nil)
	r.must(err)
	r.fill()
	r.backup, err = os.CreateTemp("", "warren-bench-*.backup")
	r.must(err)
	r.atEnd(r.backup.Close)
	r.must(os.Remove(r.backup.Name()))
	r.get("http", "/api/warren/backup", r.backup)
	r.purge()
	_, err = r.backup.Seek(0, io.SeekStart)
	r.must(err)
}

func (r *bulkRun) restore() {
	r.call(http.MethodPost, "http", "/api/warren/restore?vhost=restored", io.NopCloser(r.backup), io.Discard)
	r.await("source", r.count)
}
