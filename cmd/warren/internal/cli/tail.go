package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/brokerclient"
)

var errTailLimit = errors.New("the limit is reached")

func newTail() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tail EXCHANGE [PATTERN]",
		Short: "Watch live messages, and where each goes",
		Long: `Show each message that passes an exchange from now on, with the queues that it was routed to. That
includes dead letters, and what comes from another exchange. PATTERN is a topic pattern for the
routing key, whatever the exchange's type.

It takes nothing from any queue, and no publisher waits for it. If it falls behind, it says how many
messages it has missed. It needs the permission to read the exchange, and heeds topic permissions.
Of the default exchange it shows only what is for a queue that you may read.`,
		Example: `  warren tail events
  warren tail events 'order.#' --truncate 0
  warren tail "" card-payments --limit 1
  warren tail events --for 1m -o json > sample.jsonl`,
		Args: argsBetween(1, 2, `name one exchange ("" is the default one), and perhaps a pattern`),
	}
	from, output := newSource(cmd).withBroker(), addFormat(cmd, "text", formatJSON)
	limit := cmd.Flags().Int64("limit", 0, "stop after `N` messages")
	duration := cmd.Flags().Duration("for", 0, "stop after this `TIME`, such as 30s")
	truncate := cmd.Flags().Int64("truncate", 1024, "show only so many `BYTES` of each body, at most 65536")
	from.completeFirst(brokerclient.KindExchange)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		exchange, pattern, err := address(args)
		switch {
		case err != nil:
			return err
		case cmd.Flags().Changed("limit") && *limit < 1, cmd.Flags().Changed("for") && *duration < time.Millisecond:
			return usageError{errors.New("--limit must be at least 1, and --for at least 1ms")}
		case len(args) == 1:
			pattern = "#"
		}
		options := brokerclient.TailOptions{Pattern: pattern, Truncate: *truncate, Duration: duration.Milliseconds()}
		t := tail{cmd: cmd, exchange: exchange, asJSON: output.chosen == formatJSON, limit: *limit}
		return from.onBroker(func(b remote) error {
			err := b.Tail(cmd.Context(), b.vhost, exchange, options, t.show)
			if errors.Is(err, errTailLimit) || t.begun && cmd.Context().Err() != nil { // Ctrl-C is how a tail ends
				return nil
			}
			return err
		})
	}
	return cmd
}

type tail struct {
	cmd           *cobra.Command
	exchange      string
	asJSON, begun bool
	limit, shown  int64
}

func (t *tail) show(line brokerclient.TailLine) (err error) {
	if !t.begun {
		t.begun = true
		notify(t.cmd, "Watching the exchange %s.", text.Name(t.exchange))
	}
	var shown string
	switch {
	case line == brokerclient.TailLine{}:
		return nil
	case t.asJSON:
		shown = text.Value(line) + "\n"
	case line.Message == nil:
		shown = fmt.Sprintf("… missed %s that came faster than this could read\n\n", text.Count(line.Lost, "message"))
	default:
		if shown, err = describeSighting(line.Message); err != nil {
			return err
		}
	}
	if _, err := io.WriteString(t.cmd.OutOrStdout(), shown); err != nil || line.Message == nil {
		return err
	}
	if t.shown++; t.shown == t.limit {
		return errTailLimit
	}
	return nil
}

func describeSighting(s *brokerclient.Sighting) (string, error) {
	body, err := s.Body()
	var origin string
	if s.User != "" {
		origin = ", from " + text.Name(s.User)
	} else if s.DeadLetterOf != "" {
		origin = ", dead-lettered from " + text.Name(s.DeadLetterOf)
	}
	return fmt.Sprintf("%s  exchange %s, key %s, %s%s\n  %s\n%s\n", time.UnixMilli(s.At).Format("15:04:05.000"), text.Name(s.Exchange),
		text.Name(s.RoutingKey), text.Count(s.PayloadBytes, "byte"), origin, describeOutcome(s), describeContent(s.Content, body)), err
}

func describeOutcome(s *brokerclient.Sighting) string {
	var places []string
	if s.QueueCount > 0 {
		places = append(places, text.Names(s.Queues))
	}
	if more := s.QueueCount - len(s.Queues); more > 0 {
		places = append(places, text.Count(more, "more queue"))
	}
	if s.Imported > 0 {
		places = append(places, text.Count(s.Imported, "importing queue"))
	}
	routed := "→ " + strings.Join(places, " and ")
	if len(places) == 0 {
		routed = "✗ no queue"
	}
	return routed + map[string]string{
		"refused": ", but it was refused for lack of room", "duplicate": ", since it is a duplicate", "uncommitted": ", in a transaction that is still open",
	}[s.Outcome]
}
