package cli

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/warrenmq/warren/cmd/warren/internal/importer"
	"github.com/warrenmq/warren/cmd/warren/internal/kube"
	"github.com/warrenmq/warren/cmd/warren/internal/manifests"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/brokerclient"
)

func newImport() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import [PATH...]",
		Short: "Make manifests of a broker's definitions, or of the topology operator's",
		Long: `Print manifests for RabbitMQ's exported definitions, for the manifests of its topology operator,
or, with no files, for a live broker. What cannot be carried over is listed on standard error.`,
		Example: `  warren import -f definitions.json > topology.yaml
  warren import --url http://admin:secret@rabbitmq:15672 --vhost shop -n shop > shop.yaml
  kubectl get queues.rabbitmq.com,exchanges.rabbitmq.com,bindings.rabbitmq.com -o yaml | warren import -f -`,
	}
	from, output := newSource(cmd).withFiles().withBroker(), addFormat(cmd, "yaml", formatJSON)
	cmd.Flag("vhost").Usage = "import only this `VHOST` of a broker; for the export of one vhost, its name"
	cmd.Flag("namespace").Usage = "the `NAMESPACE` to write in manifests, and in which to look for a Broker to import"
	cmd.Flag("broker").Usage = "the Broker to import, as `[NAMESPACE/]NAME`, if there are several"
	brokerRef := cmd.Flags().String("broker-ref", "", "the Broker, as `[NAMESPACE/]NAME`, that the manifests refer to (default: the operator's)")
	noUsers := cmd.Flags().Bool("no-users", false, "write no Users, Permissions or TopicPermissions")
	strict := cmd.Flags().Bool("strict", false, "fail if anything is left out")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		from.files = append(from.files, args...)
		options := importer.Options{Namespace: from.cluster.Namespace, Broker: *brokerRef, Vhost: from.vhost, NoUsers: *noUsers}
		if faults := validation.IsDNS1123Label(options.Namespace); options.Namespace != "" && len(faults) > 0 {
			return usageError{fmt.Errorf("--namespace: %s", faults[0])}
		}
		if len(from.files) > 0 && from.cluster.Broker != "" {
			return usageError{fmt.Errorf("--broker names a Broker to read from; to refer to it in the manifests, use --broker-ref %s", from.cluster.Broker)}
		}
		// Here a namespace does not say that the cluster is meant.
		if from.cluster == (kube.Options{Namespace: options.Namespace}) {
			from.url = cmp.Or(from.url, os.Getenv(urlVariable))
		}
		result, err := from.imported(options)
		if err != nil {
			return err
		}
		if err := writeManifests(cmd, output, result.Manifests); err != nil {
			return err
		}
		if reportImport(cmd, result); *strict && len(result.LeftOut) > 0 {
			return checkFailed("")
		}
		return nil
	}
	return cmd
}

func (s *source) imported(options importer.Options) (*importer.Result, error) {
	documents, faults, err := s.read()
	if len(s.files) == 0 {
		err = s.withClient(kube.Purpose{WholeBroker: true}, func(client *brokerclient.Client, _ *kube.Access) error {
			export, err := client.Definitions(s.cmd.Context())
			if err != nil {
				return fmt.Errorf("exporting the definitions, which takes an administrator: %w", err)
			}
			documents, faults = manifests.Parse("the broker's definitions", export)
			return nil
		})
	}
	if err != nil {
		return nil, err
	}
	if len(faults) > 0 {
		return nil, faults[0]
	}
	return importer.Import(documents, options)
}

func writeManifests(cmd *cobra.Command, output *format, documents []*manifests.Document) error {
	if output.isJSON() {
		items := []any{}
		for _, d := range documents {
			items = append(items, d.Object)
		}
		return output.write(cmd, map[string]any{"apiVersion": "v1", "kind": "List", "items": items}, "")
	}
	file, err := manifests.YAML(documents)
	if err != nil {
		return err
	}
	return output.write(cmd, nil, file)
}

func reportImport(cmd *cobra.Command, result *importer.Result) {
	list := func(title string, remarks []importer.Remark) {
		for i, r := range remarks {
			if i == 0 {
				cmd.PrintErrln(title)
			}
			notify(cmd, "  - %s: %s", r.What, r.Why)
		}
	}
	list("Left out:", result.LeftOut)
	list("Before you apply:", result.Notes)
	notify(cmd, "Wrote %s; left out %d.", text.Count(len(result.Manifests), "manifest"), len(result.LeftOut))
}
