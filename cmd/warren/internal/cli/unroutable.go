package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/plan"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/brokerclient"
)

func newUnroutable() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unroutable [EXCHANGE]",
		Short: "Show the keys of messages that reached no queue lately",
		Long: `Show how many of the messages that were published to an exchange reached no queue in the last ten
minutes, and their last five routing keys. Each key has its nearest binding, and why that misses.
Without EXCHANGE, show every exchange that has had such messages.`,
		Example: `  warren unroutable
  warren unroutable events -o json`,
		Args: argsBetween(0, 1, `name one exchange ("" is the default one), or none for all`),
	}
	from, output := newSource(cmd).withBroker(), addFormat(cmd, "text", formatJSON)
	from.completeFirst(brokerclient.KindExchange)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return from.onBroker(func(b remote) error {
			names, err := exchangesWithUnroutable(cmd.Context(), b, args)
			if err != nil {
				return err
			}
			all, shown := []brokerclient.Unroutable{}, []string{}
			for _, name := range names {
				found, err := b.UnroutableKeys(cmd.Context(), b.vhost, name)
				if len(args) == 0 && errors.As(err, new(*brokerclient.RefusedError)) {
					notify(cmd, "warning: exchange %s has had unroutable messages, and is left out: %v", text.Name(name), err)
					continue
				} else if err != nil {
					return err
				}
				all, shown = append(all, found), append(shown, describeUnroutable(found))
			}
			if len(names) == 0 {
				shown = []string{"No message has been unroutable lately.\n"}
			}
			return output.write(cmd, all, strings.Join(shown, "\n"))
		})
	}
	return cmd
}

// exchangesWithUnroutable looks at the exchange in the arguments or, with none there, at all.
func exchangesWithUnroutable(ctx context.Context, b remote, args []string) ([]string, error) {
	counts, err := b.UnroutableCounts(ctx, b.vhost)
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(counts))
	if len(args) > 0 {
		name, _, _ := address(args) // only a key can be invalid
		if _, exists := counts[name]; !exists {
			return nil, &brokerclient.RefusedError{Reason: fmt.Sprintf("there is no %s", plan.ExchangeKey(b.vhost, name))}
		}
		names = []string{name}
	}
	return slices.DeleteFunc(names, func(name string) bool { return counts[name] == 0 }), nil
}

func describeUnroutable(u brokerclient.Unroutable) string {
	var out strings.Builder
	line := func(format string, args ...any) { out.WriteString(text.Safe(fmt.Sprintf(format, args...)) + "\n") }
	line("exchange %s: %s reached no queue in the last %d minutes", text.Name(u.Exchange), text.Count(u.Messages, "message"), u.Minutes)
	for _, k := range u.Keys {
		line("  key %s: %s, the last %s ago", text.Name(k.RoutingKey), text.Count(k.Messages, "message"), span(time.Since(time.UnixMilli(k.LastAt)).Round(time.Second)))
		switch n := k.Nearest; {
		case k.Routable:
			line("    ✓ it would reach a queue now")
		case n == nil:
			line("    %s", k.Reason)
		default:
			var at string
			if n.Source != u.Exchange {
				at = ", at exchange " + text.Name(n.Source)
			}
			line("    ✗ %s %s%s", arrow(n.SourceType, n.RoutingKey, n.Arguments), destination(n.Vhost, n.DestinationType, n.Destination), at)
			line("        %s", k.Reason)
		}
	}
	return out.String()
}
