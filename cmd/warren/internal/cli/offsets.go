package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/plan"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/brokerclient"
)

func newOffsets() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "offsets STREAM",
		Short: "Show what a stream holds, and how far its named consumers have come",
		Long: `Show a stream's offsets, and for each consumer name where it resumes and how many messages lie ahead of it.
With --forget, first delete the place of a consumer that is stopped. It then starts where it asks to.`,
		Example: `  warren offsets events
  warren offsets events --forget billing`,
		Args: argsBetween(1, 1, "name one stream"),
	}
	from, output := newSource(cmd).withBroker(), addFormat(cmd, "text", formatJSON)
	cmd.Flags().String("forget", "", "delete the place that is kept for this `NAME`")
	from.completeFirst(brokerclient.KindQueue)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		forget := optionalFlag(cmd, "forget")
		if forget != nil && *forget == "" {
			return usageError{errors.New("--forget is empty")}
		}
		return from.onBroker(func(b remote) error {
			key := plan.QueueKey(b.vhost, args[0])
			stream, err := b.Stream(cmd.Context(), key)
			if err == nil && forget != nil {
				if !slices.ContainsFunc(stream.Consumers, func(c brokerclient.NamedConsumer) bool { return c.Name == *forget }) {
					return fmt.Errorf("the stream %s has no consumer named %s", text.Name(args[0]), text.Name(*forget))
				}
				if err = b.ForgetStreamConsumer(cmd.Context(), key, *forget); err == nil {
					stream, err = b.Stream(cmd.Context(), key)
				}
			}
			if err != nil {
				return err
			}
			return output.write(cmd, stream, describeStream(stream))
		})
	}
	return cmd
}

func describeStream(stream brokerclient.StreamState) string {
	var out strings.Builder
	if stream.FirstOffset == stream.NextOffset {
		fmt.Fprintf(&out, "The stream is empty, and its next offset is %d.\n", stream.NextOffset)
	} else {
		fmt.Fprintf(&out, "The stream has the offsets %d to %d.\n", stream.FirstOffset, stream.NextOffset-1)
	}
	if len(stream.Consumers) == 0 {
		return out.String() + "No consumer has given a name.\n"
	}
	return out.String() + tabulate("CONSUMER\tOFFSET\tLAG\tRUNNING", func(table io.Writer) {
		for _, c := range stream.Consumers {
			var missed string
			if c.Offset < stream.FirstOffset {
				missed = "\tretention has removed " + text.Count(stream.FirstOffset-c.Offset, "message") + " that it has not read"
			}
			fmt.Fprintf(table, "%s\t%d\t%d\t%d%s\n", text.Name(c.Name), c.Offset, c.Lag, c.Running, missed)
		}
	})
}
