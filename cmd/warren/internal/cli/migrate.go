package cli

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/kube"
	"github.com/warrenmq/warren/cmd/warren/internal/migrate"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/brokerclient"
)

const (
	fromVariable = "WARREN_MIGRATE_FROM"
	maxParallel  = 100
)

// oldBroker is the flags that say where the broker to migrate from is.
type oldBroker struct {
	url, caFile string
	amqp        []string
}

func newMigrate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate --from URL",
		Short: "Take a running RabbitMQ to Warren, with its messages",
		Long: `Copy a running RabbitMQ's topology and accounts to Warren, and then move its waiting messages, in
order. RabbitMQ needs no plugin but its management. A message leaves RabbitMQ only when Warren has
stored it. Nothing that Warren has already is changed. The command waits for a broker that restarts,
and can be stopped and run again. It ends with a count for each queue, and with the exit code 1 if a
message stays behind.`,
		Example: `  warren migrate --from http://admin:secret@rabbitmq:15672 --no-messages
  warren migrate --from http://admin:secret@localhost:15672 --from-amqp amqp://rabbitmq.old.svc:5672`,
		Args: argsBetween(0, 0, "name the old broker with --from"),
	}
	to, output, flags := newSource(cmd).withBrokerName().withURL(), addFormat(cmd, "text", formatJSON), cmd.Flags()
	var old oldBroker
	var options migrate.Options
	flags.StringVar(&old.url, "from", "", "RabbitMQ's management `URL`, with an administrator's login (default $"+fromVariable+")")
	flags.StringArrayVar(&old.amqp, "from-amqp", nil, "the `URI` at which Warren reaches RabbitMQ; may be repeated (default: the host and login of --from)")
	flags.StringVar(&old.caFile, "from-ca-file", "", "a PEM `FILE` of the authorities that vouch for RabbitMQ")
	flags.StringVar(&options.Vhost, "vhost", "", "migrate only this `VHOST`, and the users who have a permission in it")
	flags.BoolVar(&options.NoUsers, "no-users", false, "copy no users or permissions")
	flags.BoolVar(&options.NoMessages, "no-messages", false, "move no messages, and so change nothing on RabbitMQ")
	flags.IntVar(&options.Parallel, "parallel", 8, "move at most `N` queues at a time")
	flags.DurationVar(&options.Patience, "timeout", 10*time.Minute, "how long to wait for a broker that stops answering, as a `DURATION`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if old.url = cmp.Or(old.url, os.Getenv(fromVariable)); old.url == "" {
			return usageError{errors.New("name the old broker with --from http://USER:PASSWORD@HOST:15672")}
		} else if options.Parallel < 1 || options.Parallel > maxParallel {
			return usageError{fmt.Errorf("--parallel must be from 1 to %d", maxParallel)}
		}
		if err := old.connect(cmd.Context(), &options); err != nil {
			return err
		}
		defer options.From.Close()
		return to.withClient(kube.Purpose{WholeBroker: true}, func(client *brokerclient.Client, _ *kube.Access) error {
			options.To = client
			return runMigration(cmd, output, options)
		})
	}
	return cmd
}

// connect fills in the options about the old broker. Its errors never repeat a URL, which may hold a password.
func (old oldBroker) connect(ctx context.Context, options *migrate.Options) error {
	endpoint, err := endpointAt(old.url)
	if err != nil {
		return usageError{fmt.Errorf("--from: %w", err)}
	}
	if old.caFile != "" {
		pem, err := os.ReadFile(old.caFile)
		if err != nil {
			return err
		}
		endpoint.CA, options.FromCA = string(pem), string(pem)
	}
	location, err := endpoint.Parse()
	if err != nil {
		return fmt.Errorf("--from: %w", err)
	}
	for _, uri := range old.amqp {
		address, err := url.Parse(strings.TrimSpace(uri))
		if err != nil || address.Scheme != "amqp" && address.Scheme != "amqps" || address.Hostname() == "" ||
			strings.Trim(address.Path, "/") != "" || strings.Contains(address.RawQuery, "@") || address.Fragment != "" {
			return usageError{errors.New("--from-amqp must be amqp[s]://[USER:PASSWORD@]HOST:PORT, with no vhost, and with any / ? # % in a password percent-encoded")}
		}
		options.FromAMQP = append(options.FromAMQP, address)
	}
	switch options.From, err = brokerclient.Connect(ctx, location, nil); {
	case errors.Is(err, brokerclient.ErrLogin):
		return fmt.Errorf("%s refused the login of user %q: check the password, and that the user is an administrator", location.Management, location.AMQP.Username)
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return fmt.Errorf("the certificate of %s is from an unknown authority: name that with --from-ca-file", location.Management)
	case err != nil:
		return fmt.Errorf("no management API answers at %s: %s", location.Management, strings.ReplaceAll(err.Error(), "managementUri", "it"))
	}
	if len(options.FromAMQP) == 0 {
		options.FromAMQP = []*url.URL{amqpBeside(ctx, options.From, location.Management)}
	}
	for _, address := range options.FromAMQP {
		address.User = cmp.Or(address.User, options.From.Account())
	}
	return nil
}

// amqpBeside guesses a broker's AMQP address. A login that went over TLS is not sent without.
func amqpBeside(ctx context.Context, broker *brokerclient.Client, management *url.URL) *url.URL {
	scheme, listener, usual := "amqp", "amqp", 5672
	if management.Scheme == "https" {
		scheme, listener, usual = "amqps", "amqp/ssl", 5671
	}
	port, _ := broker.ListenerPort(ctx, listener) // without an answer, the usual port will do
	return &url.URL{Scheme: scheme, Host: net.JoinHostPort(management.Hostname(), strconv.Itoa(cmp.Or(port, usual)))}
}

func runMigration(cmd *cobra.Command, output *format, options migrate.Options) error {
	ctx, stop := untilInterrupted(cmd)
	defer stop()
	meter := newProgress(cmd.ErrOrStderr())
	options.Notify = func(format string, args ...any) { meter.clear(); notify(cmd, format, args...) }
	options.Progress = func(p migrate.Progress) {
		meter.show("Moved %d of %s; %d of %s done.", p.Moved, text.Count(p.Messages, "message"), p.QueuesDone, text.Count(p.Queues, "queue"))
	}
	report, err := migrate.Run(ctx, options)
	meter.clear()
	if err != nil {
		cmd.PrintErr(describeRemarks(report))
		if errors.Is(err, context.Canceled) {
			return checkFailed(strings.Replace(strings.ReplaceAll(err.Error(), "\n", "; "), context.Canceled.Error(), "stopped, and nothing is lost. Run the command again to go on", 1))
		}
		return err
	}
	counts, unfinished := describeCounts(report, options)
	if err := output.write(cmd, report, describeRemarks(report)+counts); err != nil || unfinished == 0 {
		return err
	}
	return checkFailed(fmt.Sprintf("messages stay behind in %s", text.Count(unfinished, "queue")))
}

func describeRemarks(report migrate.Report) string {
	var out strings.Builder
	list := func(title string, remarks []migrate.Remark) {
		for i, r := range remarks {
			if i == 0 {
				fmt.Fprintln(&out, title)
			}
			fmt.Fprintln(&out, "  -", text.Safe(r.What+": "+r.Why))
		}
	}
	list("Left out:", report.LeftOut)
	list("Kept as Warren has it:", report.Kept)
	list("Note:", report.Notes)
	return out.String()
}

// describeCounts also gives how many queues have a problem.
func describeCounts(report migrate.Report, options migrate.Options) (_ string, unfinished int) {
	if options.NoMessages {
		return "No messages were moved, as --no-messages asks.\n", 0
	}
	known := func(count *int64, otherwise string) string {
		if count == nil {
			return otherwise
		}
		return strconv.FormatInt(*count, 10)
	}
	var out, problems strings.Builder
	var moved int64
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "VHOST\tQUEUE\tMOVED\tLEFT\tON WARREN")
	for _, q := range report.Queues {
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\n", text.Name(q.Vhost), text.Name(q.Name), q.Moved, known(q.Left, "unknown"), known(q.OnWarren, "-"))
		if moved += q.Moved; q.Problem != "" {
			unfinished++
			fmt.Fprintln(&problems, "  -", text.Safe(fmt.Sprintf("queue %q in vhost %q: %s", q.Name, q.Vhost, q.Problem)))
		}
	}
	_ = table.Flush() // it writes to memory
	if unfinished == 0 {
		fmt.Fprintf(&out, "Moved %s. None stays behind.\n", text.Count(moved, "message"))
	} else {
		fmt.Fprintf(&out, "Moved %s. Some stay behind:\n%s", text.Count(moved, "message"), &problems)
	}
	return out.String(), unfinished
}
