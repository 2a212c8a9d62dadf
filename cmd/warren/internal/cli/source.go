package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/cmd/warren/internal/importer"
	"github.com/warrenmq/warren/cmd/warren/internal/kube"
	"github.com/warrenmq/warren/cmd/warren/internal/manifests"
	"github.com/warrenmq/warren/cmd/warren/internal/plan"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
)

// source is the flags that say what a command works on: files, a broker's URL, or a cluster.
type source struct {
	cmd         *cobra.Command
	files       []string
	url, caFile string
	secretDir   string
	vhost       string
	cluster     kube.Options
	// otherVhosts has those that were passed over, if the vhost was not named.
	otherVhosts []string
	// completing says that the shell is asking for names.
	completing bool
}

func newSource(cmd *cobra.Command) *source {
	s := &source{cmd: cmd}
	flags := cmd.Flags()
	flags.StringVarP(&s.cluster.Namespace, "namespace", "n", "", "the Kubernetes `NAMESPACE`")
	// As a kubectl plugin every command is given these, also one that needs no cluster.
	flags.StringVar(&s.cluster.Context, "context", "", "the kubeconfig `CONTEXT`")
	flags.StringVar(&s.cluster.Kubeconfig, "kubeconfig", "", "the kubeconfig `FILE`")
	return s
}

func (s *source) withFiles() *source {
	s.cmd.Flags().StringArrayVarP(&s.files, "filename", "f", nil, "a file, a folder or - to read, as a `PATH`; may be repeated")
	return s
}

func (s *source) withBrokerName() *source {
	s.cmd.Flags().StringVar(&s.cluster.Broker, "broker", "", "the Broker, as `[NAMESPACE/]NAME`, if there are several")
	return s
}

func (s *source) withBroker() *source {
	s.cmd.Flags().StringVar(&s.vhost, "vhost", "", "the `VHOST` (default: the namespace's)")
	return s.withBrokerName().withURL()
}

func (s *source) withURL() *source {
	flags := s.cmd.Flags()
	flags.StringVar(&s.url, "url", "", "the broker's management `URL`, as http://USER:PASSWORD@HOST:15672 (default $"+urlVariable+")")
	flags.StringVar(&s.caFile, "ca-file", "", "a PEM `FILE` of the authorities that vouch for an https URL")
	if flags.Lookup("filename") != nil {
		s.cmd.MarkFlagsMutuallyExclusive("filename", "url")
	}
	return s
}

// withAdministrator is for a command on the whole broker, which may run in a pod with no rights in Kubernetes.
func (s *source) withAdministrator() *source {
	s.withBrokerName().withURL()
	s.cmd.Flags().StringVar(&s.secretDir, "secret-dir", "", "a `FOLDER` in which the Broker's Secret is mounted, in place of --url")
	s.cmd.MarkFlagsMutuallyExclusive("secret-dir", "url", "broker")
	s.cmd.MarkFlagsMutuallyExclusive("secret-dir", "ca-file")
	return s
}

func (s *source) read() ([]*manifests.Document, []manifests.SyntaxError, error) {
	return manifests.Read(s.files, s.cmd.InOrStdin())
}

func (s *source) build(documents []*manifests.Document, faults []manifests.SyntaxError) (*plan.Set, error) {
	set, err := plan.Build(documents, faults, s.cluster.Namespace)
	if err != nil || set.Resources+len(set.Findings) > 0 {
		s.notePassedOver(documents)
		return set, err
	}
	set.Close()
	if len(s.files) == 0 {
		return nil, errors.New("there is no topology to check")
	}
	if slices.ContainsFunc(documents, isForRabbitMQ) {
		return nil, fmt.Errorf("%s is for RabbitMQ: convert it with warren import", strings.Join(s.files, ", "))
	}
	return nil, fmt.Errorf("no resource with apiVersion %s is in %s", v1beta1.GroupVersion, strings.Join(s.files, ", "))
}

func isForRabbitMQ(d *manifests.Document) bool {
	return importer.IsDefinitions(d) || importer.IsTopologyOperators(d)
}

// notePassedOver names the files that have RabbitMQ's topology, beside Warren's resources.
func (s *source) notePassedOver(documents []*manifests.Document) {
	var files []string
	for _, d := range documents {
		if isForRabbitMQ(d) {
			files = append(files, d.File)
		}
	}
	for _, file := range slices.Compact(files) {
		s.notify("Not read: what %s has for RabbitMQ. Convert it with warren import.", file)
	}
}

// planFiles gives the topology in manifests or, if that is all that the files hold, in exported definitions.
// The caller closes it.
func (s *source) planFiles() (*plan.Plan, error) {
	documents, faults, err := s.read()
	if err != nil {
		return nil, err
	}
	if len(faults) == 0 && len(documents) == 1 && importer.IsDefinitions(documents[0]) {
		definitions, err := importer.ReadDefinitions(documents[0], s.vhost)
		if err != nil {
			return nil, err
		}
		return plan.FromBroker(definitions.Objects)
	}
	set, err := s.build(documents, faults)
	if err != nil {
		return nil, err
	}
	p, err := s.selectPlan(set, set.Findings)
	if err != nil {
		return nil, err
	}
	for _, finding := range p.Access {
		s.cmd.PrintErrln(finding)
	}
	return p, nil
}

// selectPlan prints some findings, and gives the plan for the Broker that is meant, unless a manifest cannot be applied.
func (s *source) selectPlan(set *plan.Set, shown []plan.Finding) (*plan.Plan, error) {
	for _, finding := range shown {
		s.cmd.PrintErrln(finding)
	}
	if len(set.Findings) > 0 {
		set.Close()
		return nil, fmt.Errorf("the manifests have %s", text.Count(len(set.Findings), "error"))
	}
	return set.Select(s.cluster.Broker)
}

// planBroker gives the topology of a broker's vhost. The caller closes it.
func (s *source) planBroker(b remote) (*plan.Plan, error) {
	objects, err := b.Routing(s.cmd.Context(), b.vhost)
	if err != nil {
		return nil, err
	}
	return plan.FromBroker(objects)
}

// plan gives the topology in the files or on the broker, and the vhost that is meant. The name, if there is one,
// is that of the exchange or queue that is asked about. The caller closes the plan.
func (s *source) plan(name string) (p *plan.Plan, vhost string, err error) {
	if len(s.files) == 0 {
		err = s.onBroker(func(b remote) error {
			p, err = s.planBroker(b)
			vhost = b.vhost
			return err
		})
		return p, vhost, err
	}
	if p, err = s.planFiles(); err != nil {
		return nil, "", err
	}
	if vhost, err = s.vhostOf(p, name); err != nil {
		p.Close()
	} else if s.vhost == "" {
		s.otherVhosts = slices.DeleteFunc(p.Vhosts(), func(other string) bool { return other == vhost })
	}
	return p, vhost, err
}

// vhostOf gives the vhost of some files that is meant: the one named, or the namespace's, or the only one in use,
// or that of the only namespace with an exchange or a queue of that name.
func (s *source) vhostOf(p *plan.Plan, name string) (string, error) {
	used, wanted := p.Vhosts(), cmp.Or(s.vhost, p.NamespaceVhost(s.cluster.Namespace))
	switch {
	case slices.Contains(used, wanted), len(used) == 0 && (s.vhost == "" || wanted == v1beta1.DefaultVhost):
		return wanted, nil
	case s.vhost != "":
		return "", fmt.Errorf("nothing is in the vhost %q; in use are: %s", s.vhost, text.Names(used))
	}
	choices := slices.DeleteFunc(slices.Clone(used), func(vhost string) bool {
		owner, reserved := tenancy.NamespaceOf(vhost)
		return reserved && s.cluster.Namespace != "" && owner != s.cluster.Namespace
	})
	if len(choices) == 0 {
		return "", fmt.Errorf("nothing is in namespace %q; the vhosts in use are: %s", s.cluster.Namespace, text.Names(used))
	}
	having := slices.DeleteFunc(slices.Clone(choices), func(vhost string) bool {
		return !p.Has(plan.ExchangeKey(vhost, name)) && !p.Has(plan.QueueKey(vhost, name))
	})
	_, isNamespaces := tenancy.NamespaceOf(cmp.Or(having...))
	switch {
	case len(choices) == 1:
		return choices[0], nil
	case len(having) == 1 && isNamespaces:
		return having[0], nil
	default:
		var hint string
		if isNamespaces {
			hint = "; or a namespace with -n"
		}
		return "", fmt.Errorf("choose a vhost with --vhost: %s%s", text.Names(choices), hint)
	}
}

// complete offers the names of queues or exchanges for the first argument, or for a flag.
func (s *source) complete(kinds ...brokerclient.Kind) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		if slices.Contains(s.files, manifests.Stdin) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		s.completing = true
		p, vhost, err := s.plan("")
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		defer p.Close()
		for _, item := range p.Items {
			key := item.Key()
			if slices.Contains(kinds, key.Kind) && key.Vhost == vhost && strings.HasPrefix(key.Name, typed) && text.Name(key.Name) == key.Name {
				names = append(names, key.Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func (s *source) completeFirst(kinds ...brokerclient.Kind) {
	s.cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return s.complete(kinds...)(cmd, args, typed)
	}
}

func (s *source) completeFlag(flag string, kind brokerclient.Kind) {
	_ = s.cmd.RegisterFlagCompletionFunc(flag, s.complete(kind)) // the flag exists
}
