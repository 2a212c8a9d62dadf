package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/plan"
	"github.com/warrenmq/warren/internal/brokerclient"
)

func newRelease() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "release QUEUE",
		Short: "Make delayed messages ready now",
		Long: `Make all of a queue's delayed messages ready before their time, or a selection. That includes
those that wait for a retry, which keep their count of attempts. An interruption loses nothing.`,
		Example: `  warren release card-payments
  warren release reminders --key 'invoice.#'`,
		Args: argsBetween(1, 1, "name one queue"),
	}
	from, output := newSource(cmd).withBroker(), addFormat(cmd, "text", formatJSON)
	selected := addFilters(cmd, &brokerclient.Selection{Delayed: true})
	t := newTransferOf(cmd, "Released")
	from.completeFirst(brokerclient.KindQueue)
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		if t.selection, err = selected(); err != nil {
			return err
		}
		return from.onBroker(func(b remote) error {
			return t.report(output, t.run(b, func(ctx context.Context) (brokerclient.Transferred, error) {
				return b.Release(ctx, plan.QueueKey(b.vhost, args[0]), t.selection)
			}))
		})
	}
	return cmd
}
