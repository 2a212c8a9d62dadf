package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/graph"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/brokerclient"
)

func newGraph() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "graph [NAME]",
		Short: "Draw the topology as a tree, in Mermaid or in DOT",
		Long: `Draw a vhost's exchanges, queues, bindings, alternate exchanges and dead-letter routes.
With the name of an exchange or a queue, draw only what feeds it and what it feeds.`,
		Example: `  warren graph -f manifests/
  warren graph card-payments -o mermaid
  warren graph -o dot | dot -Tsvg > topology.svg`,
		Args: argsBetween(0, 1, "name at most one exchange or queue; files go after -f"),
	}
	from, output := newSource(cmd).withFiles().withBroker(), addFormat(cmd, "tree", "mermaid", "dot", formatJSON)
	from.completeFirst(brokerclient.KindExchange, brokerclient.KindQueue)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, vhost, err := from.plan(cmp.Or(args...))
		if err != nil {
			return err
		}
		defer p.Close()
		g := graph.Of(p, vhost)
		if len(args) > 0 && !g.Focus(args[0]) {
			return fmt.Errorf("no exchange or queue is named %q in vhost %q", args[0], vhost)
		}
		if len(g.Nodes) == 0 {
			notify(cmd, "The vhost %q has no exchange or queue of its own.", vhost)
		}
		if len(from.otherVhosts) > 0 {
			notify(cmd, "This is the vhost %q. --vhost shows another: %s", vhost, text.Names(from.otherVhosts))
		}
		draw := map[string]func() string{"tree": g.Tree, "mermaid": g.Mermaid, "dot": g.DOT}[output.chosen]
		if draw == nil {
			return output.write(cmd, g, "")
		}
		return output.write(cmd, nil, draw())
	}
	return cmd
}
