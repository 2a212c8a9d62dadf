package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/cli/cluster"
	"github.com/warrenmq/warren/internal/cli/importer"
	"github.com/warrenmq/warren/internal/cli/manifests"
	"github.com/warrenmq/warren/internal/cli/plan"
	"github.com/warrenmq/warren/internal/cli/text"
)

const urlVariable = "WARREN_URL"

// source is the flags that say what a command works on: files, a broker's URL, or a cluster.
type source struct {
	cmd         *cobra.Command
	files       []string
	url, caFile string
	vhost       string
	cluster     cluster.Options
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
	s.cmd.Flags().StringVar(&s.vhost, "vhost", "", "the `VHOST` (default \"/\")")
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

// namespace is that of manifests that name none.
func (s *source) namespace() string { return cmp.Or(s.cluster.Namespace, "default") }

func (s *source) liveVhost() string { return cmp.Or(s.vhost, v1beta1.DefaultVhost) }

func (s *source) queue(name string) admin.Key {
	return admin.Key{Kind: admin.KindQueue, Vhost: s.liveVhost(), Name: name}
}

// onBroker runs use with a client of the broker at the URL, or else of the one in the cluster.
func (s *source) onBroker(use func(*admin.Client) error) error {
	access, err := s.reach()
	if err != nil {
		return err
	}
	defer access.Close()
	if access.Elsewhere != "" {
		remark(s.cmd, "Using Broker %s, the only one in the cluster.", access.Elsewhere)
	}
	location, err := access.Endpoint.Parse()
	if err != nil {
		return err
	}
	client, err := admin.Connect(s.cmd.Context(), location, access.Dial)
	switch {
	case errors.Is(err, admin.ErrLogin):
		return fmt.Errorf("%s refused the login of user %q: check the password, and that the user has a management tag", location.Management, location.AMQP.Username)
	case err != nil:
		return fmt.Errorf("no management API answers at %s: %s", location.Management, strings.ReplaceAll(err.Error(), "managementUri", "it"))
	}
	defer client.Close()
	return use(client)
}

// address is the broker's URL, or empty for the cluster's broker.
func (s *source) address() string {
	// Naming a cluster is more deliberate than a variable that was left set.
	if s.url == "" && s.cluster == (cluster.Options{}) {
		return os.Getenv(urlVariable)
	}
	return s.url
}

func (s *source) reach() (*cluster.Access, error) {
	address := s.address()
	if address == "" {
		access, err := cluster.Reach(s.cmd.Context(), s.cluster)
		if errors.Is(err, cluster.ErrNoCluster) {
			err = fmt.Errorf("%w; or give %s", err, s.alternatives())
		}
		return access, err
	}
	endpoint, err := endpointAt(address)
	if err == nil && s.caFile != "" {
		var pem []byte
		pem, err = os.ReadFile(s.caFile)
		endpoint.CA = string(pem)
	}
	return &cluster.Access{Endpoint: endpoint}, err
}

func (s *source) alternatives() string {
	if s.cmd.Flags().Lookup("filename") != nil {
		return "files with -f, or a broker with --url"
	}
	return "a broker with --url, such as http://localhost:15672"
}

// endpointAt logs in as guest if the URL has no user. Its errors never repeat the URL, which may hold a password.
func endpointAt(address string) (admin.Endpoint, error) {
	if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
		address = "http://" + address
	}
	// A browser's address bar has the page's own place after the #.
	address, _, _ = strings.Cut(address, "/#/")
	parsed, err := url.Parse(address)
	switch {
	case err != nil || strings.Contains(parsed.EscapedPath()+parsed.RawQuery+parsed.Fragment, "@"):
		return admin.Endpoint{}, errors.New("the URL cannot be read: percent-encode any / ? # % or space in its user and password")
	case parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "":
		return admin.Endpoint{}, errors.New("the URL must be that of the management API, such as http://USER:PASSWORD@HOST:15672")
	}
	// Only HTTP is spoken, so the AMQP address serves for the login alone.
	login := url.URL{Scheme: "amqp", User: cmp.Or(parsed.User, url.UserPassword("guest", "guest")), Host: parsed.Host}
	return admin.Endpoint{URI: login.String(), ManagementURI: address}, nil
}

func (s *source) read() ([]*manifests.Document, []manifests.Fault, error) {
	return manifests.Read(s.files, s.cmd.InOrStdin())
}

func (s *source) build(documents []*manifests.Document, faults []manifests.Fault) (*plan.Set, error) {
	set, err := plan.Build(documents, faults, s.namespace())
	if err != nil || set.Resources+len(set.Findings) > 0 {
		return set, err
	}
	set.Close()
	if len(s.files) == 0 {
		return nil, errors.New("there is no topology to check")
	}
	if slices.ContainsFunc(documents, importer.IsTopologyOperators) || slices.ContainsFunc(documents, importer.IsDefinitions) {
		return nil, fmt.Errorf("%s is for RabbitMQ: convert it with warren import", strings.Join(s.files, ", "))
	}
	return nil, fmt.Errorf("no resource with apiVersion %s is in %s", v1beta1.GroupVersion, strings.Join(s.files, ", "))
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
		return plan.Mirror(definitions.Objects)
	}
	set, err := s.build(documents, faults)
	if err != nil {
		return nil, err
	}
	for _, finding := range set.Findings {
		s.cmd.PrintErrln(finding)
	}
	if len(set.Findings) > 0 {
		set.Close()
		return nil, fmt.Errorf("the manifests have %s", text.Count(len(set.Findings), "error"))
	}
	return set.Keep(s.cluster.Broker)
}

// planBroker gives the topology of a broker's vhost. The caller closes it.
func (s *source) planBroker(client *admin.Client) (*plan.Plan, error) {
	objects, err := client.Routing(s.cmd.Context(), s.liveVhost())
	if err != nil {
		return nil, err
	}
	return plan.Mirror(objects)
}

// plan gives the topology in the files or on the broker. The caller closes it.
func (s *source) plan() (p *plan.Plan, err error) {
	if len(s.files) > 0 {
		return s.planFiles()
	}
	err = s.onBroker(func(client *admin.Client) error {
		p, err = s.planBroker(client)
		return err
	})
	return p, err
}

// vhostOf gives the vhost that is meant: the one named, or the default one, or the only one in use.
func (s *source) vhostOf(p *plan.Plan) (string, error) {
	used := p.Vhosts()
	switch {
	case slices.Contains(used, s.liveVhost()), len(used) == 0 && s.liveVhost() == v1beta1.DefaultVhost:
		return s.liveVhost(), nil
	case s.vhost != "":
		return "", fmt.Errorf("nothing is in the vhost %q; in use are: %s", s.vhost, text.Names(used))
	case len(used) > 1:
		return "", fmt.Errorf("choose a vhost with --vhost: %s", text.Names(used))
	default:
		return used[0], nil
	}
}

// complete offers the names of queues or exchanges for the first argument, or for a flag.
func (s *source) complete(kinds ...admin.Kind) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		if slices.Contains(s.files, manifests.Stdin) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		p, err := s.plan()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		defer p.Close()
		vhost, _ := s.vhostOf(p)
		for _, item := range p.Items {
			key := item.Key()
			if slices.Contains(kinds, key.Kind) && key.Vhost == vhost && strings.HasPrefix(key.Name, typed) && text.Name(key.Name) == key.Name {
				names = append(names, key.Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func (s *source) completeFirst(kinds ...admin.Kind) {
	s.cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return s.complete(kinds...)(cmd, args, typed)
	}
}

func (s *source) completeFlag(flag string, kind admin.Kind) {
	_ = s.cmd.RegisterFlagCompletionFunc(flag, s.complete(kind)) // the flag exists
}
