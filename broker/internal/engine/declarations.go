package engine

import "github.com/warrenmq/warren/broker/internal/catalog"

// What a protocol declares, under the names by which the protocols know it.
type (
	// Queue is what a queue is declared with.
	Queue = catalog.Queue
	// Exchange is what an exchange is declared with.
	Exchange = catalog.Exchange
	// Binding is what a binding is made with.
	Binding = catalog.Binding
)
