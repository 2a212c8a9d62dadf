package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/plan"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// transfer is a move, a copy or a release, which the broker does in steps.
type transfer struct {
	cmd       *cobra.Command
	done      string // the verb's past tense
	id        string
	selection brokerclient.Selection
	sum       brokerclient.Transferred
}

func newTransfer(keep bool) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "move QUEUE",
		Short: "Move messages to a queue, to an exchange, or back where they came from",
		Long: `Move all of a queue's ready messages, or a selection. The broker does it in atomic steps, so an
interruption or a crash loses nothing and doubles nothing. A message that reaches no queue, or one
that is full, stays in its place; the command then fails.
With --delayed, move the delayed messages instead. Each keeps its due time.`,
		Example: `  warren move dead-letters --to-origin
  warren move warren.parked --to-origin -H x-last-death-queue=orders
  warren move orders --to-queue orders-held --key 'order.eu.#' --limit 100
  warren move unrouted --to-exchange events`,
		Args: argsBetween(1, 1, "name one queue, and its destination with --to-queue, --to-exchange or --to-origin"),
	}
	t := newTransferOf(cmd, "Moved")
	if keep {
		t.done, cmd.Use, cmd.Short = "Copied", "copy QUEUE", "Copy messages to a queue, to an exchange, or back where they came from"
		cmd.Long = `Copy all of a queue's ready messages, or a selection. The queue itself does not change.
The command fails if a copy reaches no queue, or one that is full, and stops once 1,000 are refused.`
		cmd.Example = `  warren copy orders --to-queue orders-debug --limit 100
  warren copy events --from 2030-01-31T09:00:00Z --until 2030-01-31T10:00:00Z --to-queue replay`
	}
	from, output := newSource(cmd).withBroker(), addFormat(cmd, "text", formatJSON)
	selected := addSelection(cmd, 0, "stop after `N` messages")
	if keep {
		selected = addRange(cmd, selected)
	}
	flags := cmd.Flags()
	flags.String("to-queue", "", "send them to this `QUEUE`")
	flags.String("to-exchange", "", "publish them to this `EXCHANGE`")
	flags.String("to-key", "", "with --to-exchange, give them this routing `KEY` in place of their own")
	toOrigin := flags.Bool("to-origin", false, "send each dead letter back to the queue that it came from")
	cmd.MarkFlagsMutuallyExclusive("to-queue", "to-exchange", "to-origin")
	from.completeFirst(brokerclient.KindQueue)
	from.completeFlag("to-queue", brokerclient.KindQueue)
	from.completeFlag("to-exchange", brokerclient.KindExchange)
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		t.selection, err = selected()
		to := brokerclient.Destination{Queue: optionalFlag(cmd, "to-queue"), Exchange: optionalFlag(cmd, "to-exchange"), RoutingKey: optionalFlag(cmd, "to-key"), Origin: *toOrigin}
		if err := cmp.Or(err, checkDestination(to)); err != nil {
			return err
		}
		return from.onBroker(func(b remote) error {
			return t.report(output, t.run(b, func(ctx context.Context) (brokerclient.Transferred, error) {
				return b.Transfer(ctx, plan.QueueKey(b.vhost, args[0]), t.selection, to, keep)
			}))
		})
	}
	return cmd
}

func checkDestination(to brokerclient.Destination) error {
	switch {
	case to.Queue == nil && to.Exchange == nil && !to.Origin:
		return usageError{errors.New("say where to, with --to-queue, --to-exchange or --to-origin")}
	case to.RoutingKey != nil && to.Exchange == nil:
		return usageError{errors.New("--to-key needs --to-exchange")}
	}
	return nil
}

// newTransferOf gives the command --resume.
func newTransferOf(cmd *cobra.Command, done string) *transfer {
	t := &transfer{cmd: cmd, done: done}
	cmd.Flags().StringVar(&t.id, "resume", "", "go on with the run that printed this `ID`, and send no message twice")
	return t
}

func (t *transfer) run(b remote, takeStep func(context.Context) (brokerclient.Transferred, error)) (err error) {
	progress := newProgress(t.cmd.ErrOrStderr())
	defer progress.clear()
	ctx, stop := untilInterrupted(t.cmd)
	defer stop()
	if t.id == "" && t.cmd.Flags().Changed("resume") {
		return usageError{errors.New("--resume needs the id that the earlier run printed")}
	} else if t.id == "" {
		if t.id, err = b.BeginTransfer(ctx, t.cmd.Name(), t.selection.Delayed); err != nil {
			return err
		}
	}
	for t.selection.Transfer = t.id; ctx.Err() == nil; {
		// A step under way is waited for, so that an interrupted run still counts exactly.
		sum, err := takeStep(context.WithoutCancel(ctx))
		if errors.As(err, new(*brokerclient.NoAnswerError)) {
			return fmt.Errorf("%w; the last step may have been done without being counted, and no message is lost%s", err, t.howToResume())
		} else if errors.As(err, new(*brokerclient.UnavailableError)) {
			return fmt.Errorf("%w%s", err, t.howToResume())
		} else if err != nil {
			return err
		}
		if t.sum = sum; sum.Next == "" {
			return nil
		}
		state, left := selectedFrom(t.selection, sum.Progress)
		progress.show("%s %d; looked at %d; %d %s in the queue", t.done, sum.Sent, sum.Scanned, left, state)
	}
	return errors.New("interrupted; every message is in its old place or in its new one" + t.howToResume())
}

func (t *transfer) howToResume() string {
	return "; to go on and send none twice, run the same command with --resume " + t.id
}

// report says what was done, also if an error cut it short.
func (t *transfer) report(output *format, failure error) error {
	sum := t.sum
	sum.Next = ""
	if failure != nil && sum.Scanned == 0 {
		return failure
	}
	depth := fmt.Sprintf("%d ready", sum.Ready)
	if t.selection.Delayed || sum.Delayed > 0 {
		depth += fmt.Sprintf(" and %d delayed", sum.Delayed)
	}
	summary := fmt.Sprintf("%s %s. The queue now has %s.\n", t.done, text.Count(sum.Sent, "message"), depth)
	if t.cmd.Name() == "copy" {
		summary = fmt.Sprintf("Copied %s. The source has %s.\n", text.Count(sum.Sent, "message"), depth)
	}
	if err := cmp.Or(output.write(t.cmd, sum, summary), failure); err != nil {
		return err
	}
	if left := sum.Unroutable + sum.Refused; left > 0 {
		stayed := fmt.Sprintf("%s could not be sent (%d unroutable, %d refused) and stayed in place; the first because %s",
			text.Count(left, "message"), sum.Unroutable, sum.Refused, sum.Reason)
		if sum.Paused {
			stayed += "; the rest was not looked at"
		}
		if t.cmd.Name() == "copy" && sum.Refused > 0 {
			stayed += t.howToResume()
		}
		return checkFailed(stayed)
	}
	if gone := int64(len(t.selection.IDs)) - sum.Sent; gone > 0 && !t.cmd.Flags().Changed("limit") {
		state, _ := selectedFrom(t.selection, sum.Progress)
		return checkFailed(fmt.Sprintf("%d of the ids matched no %s message", gone, state))
	}
	return nil
}
