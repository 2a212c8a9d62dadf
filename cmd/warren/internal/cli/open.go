package cli

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/page"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
)

// headerTimeout is how long a browser may take to begin a request.
const headerTimeout = 10 * time.Second

func newOpen() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "open",
		Short: "Open the broker's web page, logged in",
		Long: `Serve the broker's web page on a free port of 127.0.0.1, logged in as the other commands are, and
open it in your browser. The link that is printed lets one browser in, once. The password stays in
this process, and the login ends with it.`,
		Example: `  warren open -n orders
  warren open --url https://admin:secret@broker.example.com:15671 --no-browser`,
		Args: argsBetween(0, 0, "name a vhost with --vhost, or a broker with --url"),
	}
	from, output := newSource(cmd).withBroker(), addFormat(cmd, "text", formatJSON)
	noBrowser := cmd.Flags().Bool("no-browser", false, "only print the link")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		browse := !*noBrowser && (isTerminal(cmd.OutOrStdout()) || os.Getenv(page.BrowserVariable) != "")
		return from.onBroker(func(b remote) error { return servePage(cmd, output, b, browse) })
	}
	return cmd
}

func servePage(cmd *cobra.Command, output *format, b remote, browse bool) error {
	if !b.Info.IsWarren() {
		return fmt.Errorf("%s's web page asks for a login itself: open the broker's management URL in a browser", b.Info.Product)
	}
	ctx, stop := untilInterrupted(cmd)
	defer stop()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	relay := page.NewRelay(listener.Addr().String(), b.vhost, b.Client)
	server, failed := &http.Server{Handler: relay, ReadHeaderTimeout: headerTimeout}, make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	defer server.Close()

	if err := output.write(cmd, map[string]string{"url": relay.Link(), "vhost": b.vhost}, relay.Link()+"\n"); err != nil {
		return err
	}
	notify(cmd, "This link opens the vhost %s, and works once. Stop with Ctrl-C.", text.Name(b.vhost))
	if browse {
		dir, err := os.MkdirTemp("", "warren-open-")
		if err == nil {
			defer os.RemoveAll(dir)
			err = page.Browse(relay.Link(), dir)
		}
		if err != nil {
			notify(cmd, "warning: no browser was started, so follow the link yourself: %v", err)
		}
	}
	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	return err
}
