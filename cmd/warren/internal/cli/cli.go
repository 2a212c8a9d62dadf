// Package cli is the warren command. Each subcommand has a file; the packages beside this one do the work.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
)

// The exit codes, as diff and grep have them.
const (
	exitCheckFailed = 1
	exitError       = 2
)

// checkFailed is the error of a command that worked, and whose answer is no. If empty, all has been said.
type checkFailed string

func (v checkFailed) Error() string { return string(v) }

// usageError is an error in the command line.
type usageError struct{ error }

// Run carries out a command line, whose first word is the program, and gives the exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRoot()
	program, args := strings.TrimSuffix(filepath.Base(args[0]), ".exe"), args[1:]
	if strings.HasPrefix(program, "kubectl") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl warren"}
	}
	if strings.HasPrefix(program, "kubectl_complete") {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if message := err.Error(); message != "" {
		// Cobra's suggestions for an unknown command come on lines of their own.
		if cmd == root {
			message = strings.Join(strings.Fields(message), " ")
		}
		fmt.Fprintln(stderr, "warren:", text.Safe(message))
	}
	if errors.As(err, new(checkFailed)) {
		return exitCheckFailed
	}
	if errors.As(err, new(usageError)) {
		fmt.Fprintf(stderr, "Usage: %s\nSee '%s --help'.\n", cmd.UseLine(), cmd.CommandPath())
	}
	return exitError
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "warren",
		Short: "See and explain message routing",
		Long: `See and explain message routing.

Commands work on one of three things:
  -f PATH      manifests in a file, a folder or - (standard input), with no cluster
  --url URL    a broker's management API, Warren or RabbitMQ (or set WARREN_URL)
  (neither)    the Broker in your Kubernetes cluster, found as kubectl would

The exit code is 0 for success, 1 if a check fails or a message stays behind, and 2 for any other error.`,
		Version:       broker.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Topology:", []*cobra.Command{newRoute(), newLint(), newGraph(), newImport(), newDev()}},
		{"What is going on:", []*cobra.Command{newStatus(), newQueues(), newTail()}},
		{"Messages:", []*cobra.Command{newPublish(), newPeek(), newTransfer(false), newTransfer(true), newRelease(), newPurge(), newOffsets(), newUnroutable(), newOpen()}},
		{"A whole broker:", []*cobra.Command{newBackup(), newRestore(), newRecover(), newMigrate()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	return root
}

// argsBetween accepts so many arguments. The hint says what they are.
func argsBetween(least, most int, hint string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usageError{errors.New(hint)}
		case len(args) > most:
			return usageError{fmt.Errorf("unexpected argument %q: %s", args[most], hint)}
		}
		return nil
	}
}

const formatJSON = "json"

// format is the value of --output.
type format struct {
	chosen  string
	choices []string
}

// addFormat gives a command --output. The first choice is the default.
func addFormat(cmd *cobra.Command, choices ...string) *format {
	f := &format{choices[0], choices}
	cmd.Flags().VarP(f, "output", "o", "one of "+strings.Join(choices, ", "))
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return f
}

func (f *format) String() string { return f.chosen }
func (f *format) Type() string   { return "FORMAT" }
func (f *format) isJSON() bool   { return f.chosen == formatJSON }

func (f *format) Set(value string) error {
	if !slices.Contains(f.choices, value) {
		return errors.New("choose one of " + strings.Join(f.choices, ", "))
	}
	f.chosen = value
	return nil
}

// write prints a result: the value as JSON if that is chosen, and else the text.
func (f *format) write(cmd *cobra.Command, value any, plain string) error {
	if f.isJSON() {
		return text.WriteJSON(cmd.OutOrStdout(), value)
	}
	_, err := io.WriteString(cmd.OutOrStdout(), plain)
	return err
}

// notify tells the user something beside the result, on standard error.
func notify(cmd *cobra.Command, format string, args ...any) {
	cmd.PrintErrln(text.Safe(fmt.Sprintf(format, args...)))
}

// span writes a length of time as it is typed: 2h, and not 2h0m0s.
func span(d time.Duration) string {
	written := max(d, 0).String()
	for _, zero := range []string{"m0s", "h0m"} {
		if before, found := strings.CutSuffix(written, zero); found {
			written = before + zero[:1]
		}
	}
	return written
}

// untilInterrupted is for the commands that have something to finish. Any other just ends at a
// signal, and so do these at a second one.
func untilInterrupted(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
