package cli

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/plan"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// pageMessages is the most that a broker gives in one reply.
const pageMessages = 1000

// addSelection gives a command the flags that pick messages, and a function that reads them.
func addSelection(cmd *cobra.Command, limit int64, limitUsage string) func() (brokerclient.Selection, error) {
	var s brokerclient.Selection
	cmd.Flags().BoolVar(&s.Delayed, "delayed", false, "the delayed messages, in place of the ready ones")
	cmd.Flags().Int64Var(&s.Limit, "limit", limit, limitUsage)
	return addFilters(cmd, &s)
}

// addRange gives a command the flags that pick a part of a stream, and has a selection read them too.
func addRange(cmd *cobra.Command, selected func() (brokerclient.Selection, error)) func() (brokerclient.Selection, error) {
	cmd.Flags().String("from", "", "in a stream, begin at this `PLACE`: an offset, last, a time such as 2030-01-31T12:00:00Z, or an age such as 15m")
	cmd.Flags().String("until", "", "in a stream, end before this `PLACE`")
	return func() (brokerclient.Selection, error) {
		s, err := selected()
		s.From, s.Until = optionalFlag(cmd, "from"), optionalFlag(cmd, "until")
		return s, cmp.Or(err, checkPlace("--from", s.From), checkPlace("--until", s.Until))
	}
}

func checkPlace(flag string, place *string) error {
	if place == nil {
		return nil
	} else if _, err := arguments.ParseOffset(*place); err != nil {
		return usageError{fmt.Errorf("%s %w", flag, err)}
	}
	return nil
}

// addFilters is the part of addSelection that goes by what is in a message.
func addFilters(cmd *cobra.Command, s *brokerclient.Selection) func() (brokerclient.Selection, error) {
	flags := cmd.Flags()
	flags.StringSliceVar(&s.IDs, "id", nil, "only the messages with these `IDS`, as peek shows them")
	flags.StringVar(&s.Contains, "contains", "", "only those with this `TEXT` in their body, key or properties")
	flags.String("key", "", "only those whose routing key matches this topic `PATTERN`")
	s.Headers = addHeaders(cmd, "only those with this header")
	return func() (brokerclient.Selection, error) {
		s.RoutingKey = optionalFlag(cmd, "key")
		// A script's empty variable must not widen a selection to the whole queue.
		switch {
		case flags.Changed("id") && len(s.IDs) == 0:
			return *s, usageError{errors.New("--id is empty")}
		case flags.Changed("contains") && s.Contains == "":
			return *s, usageError{errors.New("--contains is empty")}
		case flags.Changed("limit") && s.Limit < 1:
			return *s, usageError{errors.New("--limit must be at least 1")}
		}
		return *s, nil
	}
}

// selectedFrom says which of a queue's messages a selection picks among, and how many of those there are.
func selectedFrom(s brokerclient.Selection, p brokerclient.Progress) (state string, count int64) {
	if s.Delayed {
		return "delayed", p.Delayed
	}
	return "ready", p.Ready
}

func newPeek() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "peek QUEUE",
		Short: "Show waiting messages without taking them",
		Long: `Show a queue's ready messages in the order of their delivery. Nothing changes: not their order,
and not their redelivered flag. A filter searches the whole queue, also what waits on disk.
With --delayed, show those that wait for their time or for a retry, roughly in the order they are due.
In a stream, a message's id is its offset.`,
		Example: `  warren peek card-payments
  warren peek card-payments --delayed
  warren peek events --from 15m
  warren peek dead-letters --contains timeout --all
  warren peek warren.parked -H x-parked-reason=no-route
  warren peek invoices --id 3fa9c1d2-0-17 -o body > invoice.pdf`,
		Args: argsBetween(1, 1, "name one queue"),
	}
	from, output := newSource(cmd).withBroker(), addFormat(cmd, "text", formatJSON, "body")
	selected := addRange(cmd, addSelection(cmd, 10, "show at most `N` messages"))
	all := cmd.Flags().Bool("all", false, "show every message")
	truncate := cmd.Flags().Int64("truncate", 0, "show only so many `BYTES` of each body (default: 1024 as text, else all)")
	cmd.MarkFlagsMutuallyExclusive("all", "limit")
	from.completeFirst(brokerclient.KindQueue)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		selection, err := selected()
		if err != nil {
			return err
		}
		if *all || len(selection.IDs) > 0 && !cmd.Flags().Changed("limit") {
			selection.Limit = math.MaxInt64
		}
		p := peek{cmd: cmd, format: output.chosen, truncate: *truncate}
		if !cmd.Flags().Changed("truncate") {
			if p.truncate = maxBodyBytes; p.format == "text" {
				p.truncate = 1024
			}
		}
		return from.onBroker(func(b remote) error { return p.run(b.Client, plan.QueueKey(b.vhost, args[0]), selection) })
	}
	return cmd
}

type peek struct {
	cmd      *cobra.Command
	format   string
	truncate int64
	shown    int64
}

// run prints page by page, so that a long queue is never in memory.
func (p *peek) run(client *brokerclient.Client, queue brokerclient.Key, selection brokerclient.Selection) error {
	progress := newProgress(p.cmd.ErrOrStderr())
	defer progress.clear()
	for limit, scanned := selection.Limit, int64(0); ; {
		selection.Limit = min(limit-p.shown, pageMessages)
		page, err := client.Browse(p.cmd.Context(), queue, selection, p.truncate)
		if err != nil {
			return err
		}
		progress.clear()
		for _, m := range page.Messages {
			if err := p.print(p.cmd.OutOrStdout(), queue.Name, m); err != nil {
				return err
			}
			p.shown++
		}
		if selection.Cursor, scanned = page.Next, scanned+page.Scanned; page.Next == "" || p.shown == limit {
			return p.finish(selection, page.Progress)
		}
		_, total := selectedFrom(selection, page.Progress)
		progress.show("Searched %d of %d messages", scanned, total)
	}
}

func (p *peek) print(out io.Writer, queue string, m brokerclient.Message) error {
	body, err := m.Body()
	if err != nil {
		return err
	}
	switch {
	case p.format == formatJSON && p.shown == 0:
		_, err = io.WriteString(out, "[\n  "+text.Value(m))
	case p.format == formatJSON:
		_, err = io.WriteString(out, ",\n  "+text.Value(m))
	case p.format == "text":
		_, err = io.WriteString(out, describeMessage(queue, m, body))
	case isTerminal(out):
		_, err = io.WriteString(out, describeBody(m.Content, body, ""))
	default:
		_, err = out.Write(body)
	}
	return err
}

func (p *peek) finish(selection brokerclient.Selection, end brokerclient.Progress) (err error) {
	state, total := selectedFrom(selection, end)
	switch {
	case p.format == formatJSON && p.shown == 0:
		_, err = io.WriteString(p.cmd.OutOrStdout(), "[]\n")
	case p.format == formatJSON:
		_, err = io.WriteString(p.cmd.OutOrStdout(), "\n]\n")
	case end.Next != "":
		notify(p.cmd, "Showed %d of %s; --limit or --all shows more.", p.shown, text.Count(total, state+" message"))
	default:
		notify(p.cmd, "Showed %d of %s.", p.shown, text.Count(total, state+" message"))
	}
	if !selection.Delayed && end.Delayed > 0 && p.format != formatJSON {
		notify(p.cmd, "The queue also has %s; --delayed shows those.", text.Count(end.Delayed, "delayed message"))
	}
	return err
}

func describeMessage(queue string, m brokerclient.Message, body []byte) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s  exchange %s, key %s, %s", text.Safe(m.ID), text.Name(m.Exchange), text.Name(m.RoutingKey), text.Count(m.PayloadBytes, "byte"))
	if m.Redelivered {
		out.WriteString(", redelivered")
	}
	if m.ArrivedAt != 0 {
		out.WriteString(", arrived " + time.UnixMilli(m.ArrivedAt).Format(time.RFC3339Nano))
	}
	if m.DueAt != 0 {
		due := time.UnixMilli(m.DueAt)
		fmt.Fprintf(&out, ", due %s (in %s)", due.Format(time.RFC3339), span(time.Until(due).Round(time.Second)))
	}
	headers, _ := m.Properties["headers"].(map[string]any)
	// A message keeps the header when it is moved on.
	if reason, _ := headers[arguments.ParkedReasonHeader].(string); reason != "" && m.Origin != "" && queue == arguments.ParkedQueue {
		fmt.Fprintf(&out, ", parked from %s (%s)", text.Name(m.Origin), text.Name(reason))
	} else if m.Origin != "" {
		out.WriteString(", dead-lettered from " + text.Name(m.Origin))
	}
	return out.String() + "\n" + describeContent(m.Content, body) + "\n"
}

// describeContent gives the properties, the headers and the body.
func describeContent(m brokerclient.Content, body []byte) string {
	var out strings.Builder
	headers, _ := m.Properties["headers"].(map[string]any)
	list := func(prefix string, values map[string]any) {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			fmt.Fprintf(&out, "  %s%s: %s\n", prefix, text.Name(name), text.Value(values[name]))
		}
	}
	delete(m.Properties, "headers")
	list("", m.Properties)
	list("header ", headers)
	out.WriteString(describeBody(m, body, "  │ "))
	if m.Truncated {
		fmt.Fprintf(&out, "  … and %s\n", text.Count(m.PayloadBytes-int64(len(body)), "more byte"))
	}
	return out.String()
}

// describeBody gives text line by line, and anything else as a hex dump.
func describeBody(m brokerclient.Content, body []byte, margin string) string {
	shown := string(body)
	if m.Encoding == "base64" {
		shown = hex.Dump(body)
	}
	var out strings.Builder
	for line := range strings.Lines(shown) {
		out.WriteString(margin + text.Safe(strings.TrimSuffix(line, "\n")) + "\n")
	}
	return out.String()
}
