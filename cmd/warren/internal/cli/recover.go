package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/cmd/warren/internal/kube"
	"github.com/warrenmq/warren/cmd/warren/internal/recovery"
)

const (
	recoveryPoll = time.Second
	// withoutKubernetes is where the command sends those whom it cannot serve.
	withoutKubernetes = `without Kubernetes, use "warren-broker --recover-from" or "warren-broker recover" on the nodes`
)

// recoverer is one run of the command.
type recoverer struct {
	cmd      *cobra.Command
	replicas *kube.Replicas
	yes      bool
	timeout  time.Duration
}

func newRecover() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Bring back a Broker that has lost most of its replicas",
		Long: `Bring back a Broker that has lost most of its replicas, from the one with the best log. The command shows
what each replica holds and what may be missing, and asks first. It refuses while there is a leader or a majority.

It deletes no volume, and the other replicas keep their old data aside. Once you have agreed, the recovery goes on
without the command: run it again to follow it. It needs Kubernetes, and the rights to edit the Broker's namespace.`,
		Example: `  warren recover
  warren recover --broker warren-system/warren --yes`,
		Args: argsBetween(0, 0, "name a Broker with --broker"),
	}
	r, from := &recoverer{cmd: cmd}, newSource(cmd).withBrokerName().withURL()
	flags := cmd.Flags()
	flags.Lookup("url").Usage = "refused, since a broker with no majority has no management `URL`"
	flags.Lookup("ca-file").Hidden = true
	survivor := flags.String("from", "", "the `POD` to go on from, if the command cannot choose")
	flags.BoolVarP(&r.yes, "yes", "y", false, "do not ask")
	flags.DurationVar(&r.timeout, "timeout", 30*time.Minute, "how long to wait for the Broker to be Ready, as a `DURATION`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		switch {
		case from.address() != "" || from.caFile != "":
			return fmt.Errorf("--url, --ca-file and $%s cannot be used to recover, since a broker with no majority has no management API; %s", urlVariable, withoutKubernetes)
		case r.timeout <= 0:
			return usageError{errors.New("--timeout must be above zero")}
		}
		if r.replicas, err = kube.FindReplicas(cmd.Context(), from.cluster); errors.Is(err, kube.ErrNoCluster) {
			return fmt.Errorf("%w; %s", err, withoutKubernetes)
		} else if err != nil {
			return err
		}
		return r.run(cmd.Context(), *survivor)
	}
	return cmd
}

func (r *recoverer) run(ctx context.Context, wanted string) error {
	state, err := r.replicas.Observe(ctx)
	if err != nil {
		return err
	}
	if state.IsUnderWay() && (wanted == "" || wanted == state.Ordered.Survivor) {
		notify(r.cmd, "The recovery of Broker %s from %s is under way. If that replica is lost too, name another with --from.", r.replicas.Broker, state.Ordered.Survivor)
	} else if err := r.order(ctx, state, wanted); err != nil {
		return err
	}
	for {
		if state, err = r.follow(ctx); err != nil {
			return err
		} else if state.IsDone() {
			_, err = fmt.Fprintf(r.cmd.OutOrStdout(), "Recovered from %s. Broker %s is Ready, with %d replicas.\n", state.Ordered.Survivor, r.replicas.Broker, len(state.Replicas))
			return err
		}
		notify(r.cmd, "%s is no longer the best survivor, and has not gone ahead.", state.Ordered.Survivor)
		if err := r.order(ctx, state, ""); err != nil {
			return err
		}
	}
}

// order shows the plan, asks, and starts the recovery.
func (r *recoverer) order(ctx context.Context, state recovery.State, wanted string) error {
	out := r.cmd.OutOrStdout()
	fmt.Fprintf(out, "Broker %s\n\n%s\n", r.replicas.Broker, state.Table())
	survivor, err := state.Choose(wanted)
	if err != nil {
		return checkFailed(err.Error())
	}
	fmt.Fprintln(out, state.Consequences(survivor))
	if !r.yes {
		if !confirm(r.cmd, "Recover from "+survivor.Name+"?") {
			return checkFailed("nothing was changed: answer yes, or give --yes")
		}
		// The answer may have taken long.
		if state, err = r.replicas.Observe(ctx); err != nil {
			return err
		} else if _, err := state.Choose(survivor.Name); err != nil {
			return checkFailed("nothing was changed, since the replicas have changed meanwhile: " + err.Error())
		}
	}
	return r.replicas.Order(ctx, v1beta1.Recovery{Survivor: survivor.Name, Number: state.NextNumber(time.Now().Unix())})
}

// follow reports each step until the recovery is done, or needs another survivor.
func (r *recoverer) follow(ctx context.Context) (recovery.State, error) {
	deadline, said := time.Now().Add(r.timeout), ""
	for {
		state, err := r.replicas.Observe(ctx)
		var step string
		switch {
		case err != nil:
			step = err.Error() // the API server may be in the same trouble as the Broker
		case state.IsDone(), state.IsStuck():
			return state, nil
		default:
			step = state.Progress()
		}
		if step != said {
			notify(r.cmd, "%s", step)
			said = step
		}
		if time.Now().After(deadline) {
			return state, checkFailed(fmt.Sprintf("the Broker is not Ready after %s, and says: %s. The recovery goes on; run this again to follow it", span(r.timeout), state.Message))
		}
		select {
		case <-ctx.Done():
			return state, ctx.Err()
		case <-time.After(recoveryPoll):
		}
	}
}
