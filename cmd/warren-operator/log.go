package main

import (
	"context"
	"log/slog"
)

// lazyHandler encodes a logger's attributes only when it writes a line. Each reconciliation makes three loggers, and few write.
type lazyHandler struct {
	slog.Handler
	attrs []slog.Attr
}

func (h *lazyHandler) WithAttrs(attrs []slog.Attr) slog.Handler { return &lazyHandler{h, attrs} }

func (h *lazyHandler) WithGroup(name string) slog.Handler { return h.encoded().WithGroup(name) }

func (h *lazyHandler) Handle(ctx context.Context, record slog.Record) error {
	return h.encoded().Handle(ctx, record)
}

func (h *lazyHandler) encoded() slog.Handler {
	if parent, lazy := h.Handler.(*lazyHandler); lazy {
		return parent.encoded().WithAttrs(h.attrs)
	}
	return h.Handler.WithAttrs(h.attrs)
}
