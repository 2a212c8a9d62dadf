package engine

import "github.com/warrenmq/warren/broker/internal/catalog"

// The protocols declare with these, and so need not know the package catalog.
type (
	// Queue is what a queue is declared with.
	Queue = catalog.Queue
	// Exchange is what an exchange is declared with.
	Exchange = catalog.Exchange
	// Binding is what a binding is made with.
	Binding = catalog.Binding
)
