package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/cmd/warren/internal/dev"
	"github.com/warrenmq/warren/cmd/warren/internal/importer"
	"github.com/warrenmq/warren/cmd/warren/internal/lint"
	"github.com/warrenmq/warren/cmd/warren/internal/manifests"
	"github.com/warrenmq/warren/cmd/warren/internal/plan"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
	"github.com/warrenmq/warren/internal/topology"
)

const (
	// watchInterval is how often the files are looked at, and how long they must rest before they are read.
	watchInterval = 150 * time.Millisecond
	// retryInterval is how often dev tries again to apply what had to wait.
	retryInterval = time.Second
)

// devServer is a run of warren dev.
type devServer struct {
	*source
	output   *format
	config   broker.Config
	endpoint brokerclient.Endpoint
	applier  dev.Applier
	// piped is standard input, which can be read only once.
	piped   []byte
	plan    *plan.Plan
	pending []string
	// announced has the vhosts whose URI has been printed.
	announced map[string]bool
}

func newDev() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev -f PATH",
		Short: "Run a broker here with the manifests applied, again on each save",
		Long: `Run a broker in this process, with no Kubernetes. The manifests are applied before it says that it
is ready, and again whenever one is saved. A save with an error leaves the topology as it was.

Each namespace has the vhost ns.NAMESPACE, as in a cluster; manifests that name none are in "/".
Log in as guest/guest. A User has the password in its Secret if that is among the manifests, and
otherwise its own username.

Files that hold only RabbitMQ's definitions, or its topology operator's manifests, are loaded as
warren import would convert them.`,
		Example: `  warren dev -f manifests/
  warren dev -f definitions.json
  warren dev -f manifests/ --amqp 127.0.0.1:0 --http 127.0.0.1:0 -o json    # free ports, for tests`,
	}
	s := &devServer{source: newSource(cmd).withFiles().withBrokerName(), output: addFormat(cmd, "text", formatJSON)}
	flags := cmd.Flags()
	flags.StringVar(&s.config.AMQP, "amqp", "127.0.0.1:5672", "`HOST:PORT` for AMQP")
	flags.StringVar(&s.config.HTTP, "http", "127.0.0.1:15672", "`HOST:PORT` for the web page and the management API")
	flags.StringVar(&s.config.MQTT, "mqtt", "", "`HOST:PORT` for MQTT (default: off)")
	flags.StringVar(&s.config.STOMP, "stomp", "", "`HOST:PORT` for STOMP (default: off)")
	flags.StringVar(&s.config.DataDir, "data-dir", "", "a `FOLDER` that keeps messages between runs (default: a temporary one)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if s.files = append(s.files, args...); len(s.files) == 0 {
			return usageError{errors.New("name the manifests with -f")}
		}
		if s.config.AMQP == "" || s.config.HTTP == "" {
			return usageError{errors.New("--amqp and --http cannot be off, since the manifests are applied through them")}
		}
		ctx, stop := untilInterrupted(cmd)
		defer stop()
		if err := s.run(ctx); !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	}
	return cmd
}

func (s *devServer) run(ctx context.Context) (err error) {
	if slices.Contains(s.files, manifests.Stdin) {
		if s.piped, err = manifests.ReadFile(manifests.Stdin, s.cmd.InOrStdin()); err != nil {
			return err
		}
	}
	fingerprint := manifests.Fingerprint(s.files)
	if err := s.load(); err != nil {
		return err
	}
	defer func() { s.plan.Close() }()
	if s.config.DataDir == "" {
		if s.config.DataDir, err = os.MkdirTemp("", "warren-dev-"); err != nil {
			return err
		}
		defer os.RemoveAll(s.config.DataDir)
	}
	s.config.Logger = slog.New(slog.NewTextHandler(s.cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	b, err := broker.Open(s.config)
	if err != nil {
		return err
	}
	return errors.Join(s.serve(ctx, b, fingerprint), b.Close())
}

func (s *devServer) serve(ctx context.Context, b *broker.Broker, fingerprint string) error {
	s.endpoint = brokerclient.Endpoint{URI: "amqp://guest:guest@" + dialable(b.Addr("amqp")), ManagementURI: "http://" + dialable(b.Addr("http"))}
	location, err := s.endpoint.Parse()
	if err != nil {
		return err
	}
	if s.applier.Client, err = brokerclient.Connect(ctx, location, nil); err != nil {
		return fmt.Errorf("logging in as guest: %w", err)
	}
	defer s.applier.Client.Close()
	if err := s.apply(ctx, true); err != nil {
		return err
	}
	if err := s.announce(b); err != nil {
		return err
	}
	return s.watch(ctx, b, fingerprint)
}

func (s *devServer) announce(b *broker.Broker) error {
	// Clients that name no vhost get "/", so only a namespace's own takes its place.
	main, err := s.vhostOf(s.plan, "")
	if _, reserved := tenancy.NamespaceOf(main); err != nil || !reserved {
		main = v1beta1.DefaultVhost
	}
	event := map[string]any{"event": "ready", "amqp": s.uri(main), "http": s.endpoint.ManagementURI}
	lines, variables := "  AMQP      "+s.uri(main)+"\n", urlVariable+"="+s.endpoint.ManagementURI
	if main != v1beta1.DefaultVhost {
		variables += " " + vhostVariable + "=" + main
	}
	s.announced = map[string]bool{v1beta1.DefaultVhost: true}
	if vhosts := s.newVhosts(); len(vhosts) > 0 {
		event["vhosts"] = vhosts
		if !slices.Contains(s.plan.Vhosts(), main) {
			lines = ""
		}
		for _, vhost := range slices.Sorted(maps.Keys(vhosts)) {
			if vhost != main {
				lines += "  AMQP      " + vhosts[vhost] + "\n"
			}
		}
	}
	for _, protocol := range []string{"mqtt", "stomp"} {
		if address := dialable(b.Addr(protocol)); address != "" {
			event[protocol], lines = address, lines+fmt.Sprintf("  %-9s %s\n", strings.ToUpper(protocol), address)
		}
	}
	return s.emit(event, "Ready. Save a manifest to apply it, and stop with Ctrl-C.\n%s  Web page  %s (guest/guest)\n  Commands  export %s",
		lines, s.endpoint.ManagementURI, variables)
}

func (s *devServer) uri(vhost string) string {
	if vhost == v1beta1.DefaultVhost {
		return s.endpoint.URI
	}
	return s.endpoint.URI + "/" + url.PathEscape(vhost)
}

// newVhosts gives the URIs of the vhosts in use that have not been announced, and counts them as announced.
func (s *devServer) newVhosts() map[string]string {
	uris := map[string]string{}
	for _, vhost := range s.plan.Vhosts() {
		if !s.announced[vhost] {
			s.announced[vhost], uris[vhost] = true, s.uri(vhost)
		}
	}
	return uris
}

// dialable turns the address of a listener on every interface into loopback, the only one from which guest may log in.
func dialable(address string) string {
	if listening, err := netip.ParseAddrPort(address); err == nil && listening.Addr().IsUnspecified() {
		return fmt.Sprintf("127.0.0.1:%d", listening.Port())
	}
	return address
}

func (s *devServer) watch(ctx context.Context, b *broker.Broker, loaded string) (err error) {
	look, retry := time.NewTicker(watchInterval), time.NewTicker(retryInterval)
	defer look.Stop()
	defer retry.Stop()
	for seen := loaded; err == nil; {
		select {
		case <-ctx.Done():
			return nil
		case err = <-b.Failed():
		case <-retry.C:
			// As under the operator, a queue that removed itself comes back.
			if len(s.pending) > 0 || slices.ContainsFunc(s.plan.Items, func(item plan.Item) bool { return topology.RemovesItself(item.Object) }) {
				err = s.apply(ctx, false)
			}
		case <-look.C:
			before := seen
			if seen = manifests.Fingerprint(s.files); seen == before && seen != loaded {
				loaded, err = seen, s.reload(ctx)
			}
		}
	}
	return err
}

func (s *devServer) reload(ctx context.Context) error {
	if err := s.load(); err != nil {
		return s.emit(map[string]any{"event": "refused", "reason": err.Error()}, "Not applied: %s.", text.Safe(err.Error()))
	}
	if err := s.apply(ctx, true); err != nil {
		return err
	}
	vhosts := s.newVhosts()
	for _, vhost := range slices.Sorted(maps.Keys(vhosts)) {
		if err := s.emit(map[string]any{"event": "vhost", "vhost": vhost, "amqp": vhosts[vhost]}, "  AMQP      %s", vhosts[vhost]); err != nil {
			return err
		}
	}
	return nil
}

// load reads the manifests and prints what lint finds. It takes them only if they can be applied.
func (s *devServer) load() error {
	documents, faults, err := manifests.Read(s.files, bytes.NewReader(s.piped))
	if err != nil {
		return err
	}
	set, err := s.buildOrImport(documents, faults)
	if err != nil {
		return err
	}
	p, err := s.selectPlan(set, lint.Check(set, nil))
	if err != nil {
		return err
	}
	if s.plan != nil {
		s.plan.Close()
	}
	s.plan = p
	return nil
}

// buildOrImport takes Warren's resources or, if there are none, what is for RabbitMQ. An empty folder is a fine start.
func (s *devServer) buildOrImport(documents []*manifests.Document, faults []manifests.SyntaxError) (*plan.Set, error) {
	set, err := plan.Build(documents, faults, s.cluster.Namespace)
	if err != nil || set.Resources+len(set.Findings) > 0 || !slices.ContainsFunc(documents, isForRabbitMQ) {
		s.notePassedOver(documents)
		return set, err
	}
	set.Close()
	result, err := importer.Import(documents, importer.Options{Namespace: s.cluster.Namespace})
	if err != nil {
		return nil, err
	}
	for _, r := range result.LeftOut {
		s.notify("Left out: %s: %s", r.What, r.Why)
	}
	return plan.Build(result.Manifests, nil, s.cluster.Namespace)
}

// apply says what it did if it was asked to, or if that is news.
func (s *devServer) apply(ctx context.Context, asked bool) error {
	outcome, err := s.applier.Apply(ctx, s.plan)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil || !asked && len(outcome.Pending) == len(s.pending) {
		return err
	}
	s.pending = outcome.Pending
	summary := fmt.Sprintf("Applied %s: %d created, %d changed, %d removed.", text.Count(len(s.plan.Items), "resource"), outcome.Created, outcome.Changed, outcome.Removed)
	for _, reason := range s.pending {
		summary += "\n  Waiting: " + text.Safe(reason)
	}
	return s.emit(map[string]any{
		"event": "applied", "created": outcome.Created, "changed": outcome.Changed, "removed": outcome.Removed, "waiting": append([]string{}, s.pending...),
	}, "%s", summary)
}

// emit prints an event: as one line of JSON, or as text.
func (s *devServer) emit(event map[string]any, format string, args ...any) error {
	line := fmt.Sprintf(format, args...)
	if s.output.isJSON() {
		line = text.Value(event)
	}
	_, err := fmt.Fprintln(s.cmd.OutOrStdout(), line)
	return err
}
