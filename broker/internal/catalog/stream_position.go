package catalog

// StreamPosition is where a named consumer of a stream goes on.
type StreamPosition struct {
	Vhost  string `json:"vhost"`
	Stream string `json:"stream"`
	Name   string `json:"name"`
	Offset uint64 `json:"offset"`
}

// Key implements Record.
func (p StreamPosition) Key() string { return KindStreamPosition.Key(p.Vhost, p.Stream, p.Name) }
