package brokertest

import (
	"io"
	"log/slog"
)

// PanicLogger logs nothing, and ends the process at a panic that the broker has contained. A fuzzer would miss that otherwise.
func PanicLogger() *slog.Logger {
	return slog.New(slog.NewTextHandler(io.Discard, &slog.HandlerOptions{
		Level: slog.LevelError,
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == "stack" {
				go panic("the broker has contained a panic:\n" + a.Value.String()) // where nothing recovers
				select {}
			}
			return a
		},
	}))
}
