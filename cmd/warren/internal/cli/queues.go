package cli

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/brokerclient"
)

func newQueues() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "queues [QUEUE]",
		Short: "List the queues, or who holds the messages of one",
		Long: `List a vhost's queues, with their messages and consumers, and for how long the oldest unacknowledged
message has been held. With a queue's name, list who holds its unacknowledged messages as well.`,
		Example: `  warren queues
  warren queues card-payments`,
		Args: argsBetween(0, 1, "name at most one queue"),
	}
	from, output := newSource(cmd).withBroker(), addFormat(cmd, "text", formatJSON)
	from.completeFirst(brokerclient.KindQueue)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return from.onBroker(func(b remote) error {
			queues, err := b.QueueLoads(cmd.Context(), b.vhost)
			if err != nil {
				return err
			} else if len(args) == 0 {
				return output.write(cmd, queues, listQueues(b.vhost, queues))
			}
			i := slices.IndexFunc(queues, func(q brokerclient.QueueLoad) bool { return q.Name == args[0] })
			if i < 0 {
				return &brokerclient.RefusedError{Reason: fmt.Sprintf("there is no queue %s in the vhost %s", text.Name(args[0]), text.Name(b.vhost))}
			}
			return output.write(cmd, queues[i], listQueues(b.vhost, queues[i:i+1])+"\n"+listHolders(queues[i].Holders))
		})
	}
	return cmd
}

// tabulate lines up what write puts between tabs.
func tabulate(heading string, write func(io.Writer)) string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, heading)
	write(table)
	_ = table.Flush() // into memory
	return out.String()
}

func heldFor(h brokerclient.Holder) string {
	return span((time.Duration(h.HeldFor) * time.Millisecond).Truncate(time.Second))
}

func listQueues(vhost string, queues []brokerclient.QueueLoad) string {
	if len(queues) == 0 {
		return "The vhost " + text.Name(vhost) + " has no queues.\n"
	}
	return tabulate("QUEUE\tTYPE\tREADY\tDELAYED\tPARKED\tUNACKED\tHELD FOR\tCONSUMERS\tMANAGED BY", func(table io.Writer) {
		for _, q := range queues {
			held := "-"
			if len(q.Holders) > 0 {
				held = heldFor(q.Holders[0])
			}
			fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d\t%d\t%s\t%d\t%s\n",
				text.Name(q.Name), text.Safe(q.Type), q.Ready, q.Delayed, q.Parked, q.Unacked, held, q.Consumers, cmp.Or(text.Safe(q.ManagedBy), "-"))
		}
	})
}

func listHolders(holders []brokerclient.Holder) string {
	if len(holders) == 0 {
		return "Nobody holds any of its messages.\n"
	}
	return tabulate("HOLDER\tMESSAGES\tOLDEST FOR\tCONNECTION\tCHANNEL\tUSER", func(table io.Writer) {
		for _, h := range holders {
			who, from := "(basic.get)", text.Safe(net.JoinHostPort(h.Channel.Host, strconv.Itoa(h.Channel.Port)))
			if h.Tag != "" {
				who = text.Name(h.Tag)
			}
			if h.Cancelled {
				who += " (cancelled)"
			}
			if h.Channel.GivenName != "" {
				from += " " + text.Name(h.Channel.GivenName)
			}
			fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%d\t%s\n", who, h.Messages, heldFor(h), from, h.Channel.Number, text.Name(h.Channel.User))
		}
	})
}
