package management

import (
	"net/http"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
)

// stallLimit is how long a backup or a restore may move nothing. As a whole they take as long as they need.
const stallLimit = time.Minute

// sent is the result of a handler that has written its own reply.
type sent struct{}

// patientStream moves the server's deadlines on with each read and write.
type patientStream struct {
	*request
	control *http.ResponseController
	written bool
}

func (r *request) stream() *patientStream {
	return &patientStream{request: r, control: http.NewResponseController(r.reply)}
}

func (s *patientStream) Read(into []byte) (int, error) {
	_ = s.control.SetReadDeadline(time.Now().Add(stallLimit)) // fails only on a connection that is closed
	return s.http.Body.Read(into)
}

func (s *patientStream) Write(data []byte) (written int, err error) {
	if !s.written {
		s.written = true
		s.reply.Header().Set("Content-Type", "application/octet-stream")
	}
	// A large message must not have to pass a slow link within one deadline.
	for part := range slices.Chunk(data, replyChunk) {
		_ = s.control.SetWriteDeadline(time.Now().Add(stallLimit))
		n, err := s.reply.Write(part)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (r *request) backUp() (any, error) {
	if r.http.Method == http.MethodHead {
		return response{status: http.StatusOK}, nil
	}
	stream := r.stream()
	// The server goes on reading, to notice a client that leaves, and would end the request at its deadline for that.
	_ = stream.control.SetReadDeadline(time.Time{})
	err := r.Engine.Backup(r.http.Context(), r.user.Name, stream)
	if err != nil && stream.written {
		// The status has been sent, so only a reply without an end tells a client such as curl.
		_ = stream.control.Flush()
		panic(http.ErrAbortHandler)
	}
	return sent{}, err
}

func (r *request) restore() (any, error) {
	for name, values := range r.query {
		if name != "vhost" && name != "shovels" || len(values) != 1 || values[0] == "" {
			return nil, badRequest("a restore takes only the parameters vhost and shovels, each with one value")
		}
	}
	shovels, err := r.option("shovels")
	if err != nil {
		return nil, err
	}
	stream := r.stream()
	restored, err := r.Engine.Restore(r.user.Name, stream, r.http.ContentLength, engine.RestoreOptions{Vhost: r.query.Get("vhost"), Shovels: shovels})
	_ = stream.control.SetWriteDeadline(time.Now().Add(stallLimit))
	return restored, err
}
