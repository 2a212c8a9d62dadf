package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/kube"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/brokerclient"
)

func newStatus() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Say what is unwell",
		Long: `Show the broker's nodes and totals, and what is unwell in every vhost that you may see: alarms, nodes
that do not answer, stopped shovels, parked messages, queues that nobody consumes, and clients that
have held a message for 5 minutes. The command fails if it finds anything.`,
		Example: `  warren status
  warren status --vhost ns.shop -o json`,
		Args: argsBetween(0, 0, "the command takes no argument"),
	}
	from, output := newSource(cmd).withBroker(), addFormat(cmd, "text", formatJSON)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return from.withClient(kube.Purpose{Vhost: from.vhost}, func(client *brokerclient.Client, _ *kube.Access) error {
			status, err := client.Status(cmd.Context(), from.vhost)
			if err != nil {
				return err
			} else if err := output.write(cmd, status, describeStatus(status)); err != nil || len(status.Problems) == 0 {
				return err
			}
			return checkFailed("")
		})
	}
	return cmd
}

func describeStatus(s brokerclient.Status) string {
	var out strings.Builder
	nodes := make([]string, len(s.Members))
	for i, m := range s.Members {
		if nodes[i] = text.Name(m.Name); len(s.Members) > 1 && m.Role != "" {
			nodes[i] += " (" + text.Safe(m.Role) + ")"
		}
	}
	fmt.Fprintf(&out, "Warren %s on %s\n", text.Safe(s.Version), strings.Join(nodes, ", "))
	fmt.Fprintf(&out, "%s, %s and %s\n", text.Count(s.Objects.Queues, "queue"), text.Count(s.Objects.Connections, "connection"), text.Count(s.Objects.Consumers, "consumer"))
	fmt.Fprintf(&out, "%s ready, %d unacknowledged and %d delayed\n\n", text.Count(s.Messages.Ready, "message"), s.Messages.Unacked, s.Messages.Delayed)
	for _, p := range s.Problems {
		severity, subject := "warning", p.Kind
		if p.Critical {
			severity = "critical"
		}
		if p.Kind != "broker" && p.Kind != "vhost" {
			subject += " " + text.Name(p.Name)
		}
		if p.Kind == "vhost" {
			subject += " " + text.Name(p.Vhost)
		} else if p.Vhost != "" {
			subject += " in vhost " + text.Name(p.Vhost)
		}
		fmt.Fprintf(&out, "%s: %s: %s\n", severity, text.Safe(subject), text.Safe(p.Text))
	}
	if len(s.Problems) == 0 {
		out.WriteString("Nothing is unwell.\n")
	}
	return out.String()
}
