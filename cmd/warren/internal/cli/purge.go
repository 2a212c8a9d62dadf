package cli

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/plan"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/brokerclient"
)

func newPurge() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "purge QUEUE --delayed",
		Short: "Discard a queue's delayed messages",
		Long: `Discard all of a queue's delayed messages for good, also those that wait for a retry. They are not
dead-lettered. Ready messages stay, and so do those that consumers hold. The command asks first.`,
		Example: `  warren purge reminders --delayed
  warren purge reminders --delayed --yes`,
		Args: argsBetween(1, 1, "name one queue"),
	}
	from, output := newSource(cmd).withBroker(), addFormat(cmd, "text", formatJSON)
	delayed := cmd.Flags().Bool("delayed", false, "discard the delayed messages; this is required")
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	from.completeFirst(brokerclient.KindQueue)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !*delayed {
			return usageError{errors.New("give --delayed: this command discards only delayed messages, and the web page purges a whole queue")}
		}
		return from.onBroker(func(b remote) error {
			queue := plan.QueueKey(b.vhost, args[0])
			count, err := b.CountDelayed(cmd.Context(), queue)
			if err != nil {
				return err
			}
			// With none there is nothing to ask about, and so none that comes meanwhile may go.
			if count > 0 {
				if !*yes && !confirm(cmd, fmt.Sprintf("Discard every delayed message of %s for good (%d at the moment)?", queue, count)) {
					return checkFailed("nothing was purged: answer yes, or give --yes")
				}
				if count, err = b.PurgeDelayed(cmd.Context(), queue); err != nil {
					return err
				}
			}
			return output.write(cmd, map[string]int64{"purged": count}, "Purged "+text.Count(count, "delayed message")+".\n")
		})
	}
	return cmd
}

// confirm takes anything but a yes for a no, also the end of the input.
func confirm(cmd *cobra.Command, question string) bool {
	cmd.PrintErr(text.Safe(question) + " [y/N] ")
	line, err := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
	if err != nil || !isTerminal(cmd.InOrStdin()) {
		cmd.PrintErrln()
	}
	answer := strings.ToLower(strings.TrimSpace(line))
	return answer == "y" || answer == "yes"
}
