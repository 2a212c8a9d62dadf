package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/archive"
	"github.com/warrenmq/warren/cmd/warren/internal/kube"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/backupfile"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// maxListed is how many objects a heading has under it, except in JSON.
const maxListed = 20

func newRestore() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Load a backup into an empty broker, or one vhost of it",
		Long: `Load a backup into a broker that holds no messages. With --vhost, load only that vhost and its users, into
a broker that may be in use; then only that vhost must hold none.

Nothing is overwritten. Queues and exchanges may exist already, if they are declared as in the backup. Any other
object that exists stays as it is. The restore happens whole or not at all, so a cut or damaged file changes nothing.
Every restored message is flagged as redelivered, since it may have been consumed after the backup.

If FILE is a folder, its newest warren-TIME.backup is taken. If it is -, standard input is.`,
		Example: `  warren restore shop.backup
  warren restore shop.backup --vhost ns.orders
  warren restore shop.backup --check`,
		Args: argsBetween(1, 1, "name one file or folder"),
	}
	to, output := newSource(cmd).withAdministrator(), addFormat(cmd, "text", formatJSON)
	var options brokerclient.RestoreOptions
	cmd.Flags().StringVar(&options.Vhost, "vhost", "", "restore only this `VHOST`")
	cmd.Flags().BoolVar(&options.Shovels, "shovels", false, "restore shovels too, which start at once and may reach other brokers")
	checkOnly := cmd.Flags().Bool("check", false, "only check the file, or each in a folder, and show what it holds")
	cmd.MarkFlagsMutuallyExclusive("check", "vhost")
	cmd.MarkFlagsMutuallyExclusive("check", "shovels")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("vhost") && options.Vhost == "" {
			return usageError{errors.New("--vhost is empty: name one, or leave it out to restore all")}
		}
		paths, err := args, error(nil)
		if args[0] != standardStream && isFolder(args[0]) {
			if paths, err = archive.List(args[0]); err != nil {
				return err
			}
		}
		if *checkOnly {
			return checkEach(cmd, output, paths)
		}
		backup, err := openBackup(cmd, paths[len(paths)-1])
		if err != nil {
			return err
		}
		defer backup.Close()
		// The broker checks as well, so a stream that cannot be read twice is as safe.
		if backup.size >= 0 {
			if _, err := backup.check(cmd); err != nil {
				return err
			}
		}
		restored, err := to.restore(backup, options)
		if err != nil {
			return err
		}
		return output.write(cmd, restored, text.Safe(fmt.Sprintf("Restored %s from %s.", describeContents(restored.Vhosts, restored.Users), backup.name))+"\n"+
			listed("Kept as the broker has it, and not as in the backup:", restored.Kept)+listed("Left out:", restored.LeftOut))
	}
	return cmd
}

// backupSource is a backup to be read. Its size is negative unless it is a plain file.
type backupSource struct {
	io.ReadCloser
	name string
	size int64
}

func openBackup(cmd *cobra.Command, path string) (*backupSource, error) {
	if path == standardStream {
		return &backupSource{io.NopCloser(cmd.InOrStdin()), "standard input", -1}, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	source := &backupSource{file, path, -1}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		source.size = info.Size()
	}
	return source, nil
}

// check leaves a plain file to be read again.
func (b *backupSource) check(cmd *cobra.Command) (*backupfile.Reader, error) {
	var from io.Reader = b
	if b.size >= 0 {
		from = io.NewSectionReader(b.ReadCloser.(*os.File), 0, b.size)
	}
	checked, err := checkBackup(cmd, "Checking", from)
	if errors.As(err, new(*backupfile.InvalidError)) {
		return nil, fmt.Errorf("%s %w", b.name, err)
	}
	return checked, err
}

// checkEach goes on past a bad backup, since whoever asks is looking for a good one.
func checkEach(cmd *cobra.Command, output *format, paths []string) (failed error) {
	for _, path := range paths {
		backup, err := openBackup(cmd, path)
		if err != nil {
			return err
		}
		checked, err := backup.check(cmd)
		if backup.Close(); err != nil {
			notify(cmd, "warren: %v", err)
			failed = checkFailed("")
		} else if err := writeCheck(cmd, output, describeBackup(backup.name, checked)); err != nil {
			return err
		}
	}
	return failed
}

func writeCheck(cmd *cobra.Command, output *format, report backupReport) error {
	lines := []string{text.Safe(fmt.Sprintf("%s is whole. It was made at %s, and holds %s.", report.File, report.Created.Format(time.RFC3339), report))}
	for _, v := range report.Vhosts {
		lines = append(lines, text.Safe(fmt.Sprintf("  - vhost %s: %s, %s", text.Name(v.Name), text.Count(v.Queues, "queue"), text.Count(v.Messages, "message"))))
	}
	if report.Damaged > 0 {
		lines = append(lines, "It lacks "+text.Count(report.Damaged, "message")+" that the broker found damaged on its disk.")
	}
	return output.write(cmd, report, strings.Join(lines, "\n")+"\n")
}

func (s *source) restore(backup *backupSource, options brokerclient.RestoreOptions) (restored backupfile.Restored, err error) {
	err = s.withClient(kube.Purpose{WholeBroker: true}, func(client *brokerclient.Client, _ *kube.Access) error {
		sending := &upload{backupSource: backup, progress: newProgress(s.cmd.ErrOrStderr())}
		err := client.Restore(s.cmd.Context(), sending, backup.size, options, &restored)
		switch allSent := sending.finish(); {
		case err == nil:
			return nil
		case allSent && errors.As(err, new(*brokerclient.NoAnswerError)) && !errors.Is(err, brokerclient.ErrLogin):
			return fmt.Errorf("the broker has restored all of %s or nothing, and did not say which: %w; look at its queues before you try again", backup.name, err)
		}
		return fmt.Errorf("nothing was restored from %s: %w", backup.name, asAdministrator(err))
	})
	return restored, err
}

// upload shows how much of a backup has been sent. The HTTP client reads it on a goroutine of its own.
type upload struct {
	*backupSource

	mu          sync.Mutex
	progress    *progress // nil once the broker has answered
	sent, shown int64
	ended       bool
}

func (u *upload) Read(into []byte) (int, error) {
	n, err := u.backupSource.Read(into)
	u.mu.Lock()
	defer u.mu.Unlock()
	u.sent += int64(n)
	u.ended = errors.Is(err, io.EOF) || u.sent == u.size
	if u.progress != nil && u.sent >= u.shown+progressBytes {
		if u.shown = u.sent; u.size > 0 {
			u.progress.show("Restoring: %d%%, %s", 100*u.sent/u.size, humanize.IBytes(uint64(u.sent)))
		} else {
			u.progress.show("Restoring: %s", humanize.IBytes(uint64(u.sent)))
		}
	}
	return n, err
}

func (u *upload) finish() (allSent bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.progress.clear()
	u.progress = nil
	return u.ended
}

func listed(heading string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	lines := []string{heading}
	for _, item := range items[:min(len(items), maxListed)] {
		lines = append(lines, "  - "+text.Safe(item))
	}
	if more := len(items) - maxListed; more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more, which --output json names", more))
	}
	return strings.Join(lines, "\n") + "\n"
}
