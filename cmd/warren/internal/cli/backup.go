package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/archive"
	"github.com/warrenmq/warren/cmd/warren/internal/kube"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/backupfile"
	"github.com/warrenmq/warren/internal/brokerclient"
)

const (
	// standardStream stands for standard input or output, in place of a file.
	standardStream = "-"
	// progressBytes is how much of a backup passes between two looks at its progress.
	progressBytes = 1 << 20
)

func newBackup() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save topology, users and messages in one file",
		Long: `Save all that the broker has at one moment in one file: topology, users and messages. The broker goes on
serving meanwhile. The file is checked as it arrives, and gets its name only when it is whole. It replaces an earlier
backup of that name, and no other file.

If FILE is a folder, the backup is made in it as warren-TIME.backup. If it is -, it goes to standard output.
The file holds message bodies and password hashes unencrypted, so only you may read it.`,
		Example: `  warren backup shop.backup
  warren backup /backups --keep 7`,
		Args: argsBetween(1, 1, "name one file or folder"),
	}
	from, output := newSource(cmd).withAdministrator(), addFormat(cmd, "text", formatJSON)
	keep := cmd.Flags().Int("keep", 0, "in a folder, then delete all but the newest `N` backups")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path, toFolder := args[0], args[0] != standardStream && isFolder(args[0])
		switch {
		case cmd.Flags().Changed("keep") && (!toFolder || *keep < 1):
			return usageError{errors.New("--keep takes 1 or more, and needs a folder that exists in place of FILE")}
		case path == standardStream && (output.isJSON() || isTerminal(cmd.OutOrStdout())):
			return usageError{errors.New("with - the backup itself is the output: send that to a file or a pipe, and leave out --output")}
		case toFolder:
			path = archive.NameIn(path, time.Now())
		case path == "" || os.IsPathSeparator(path[len(path)-1]):
			return fmt.Errorf("there is no folder %q", path)
		}
		saved, err := from.backUpTo(path)
		if err != nil {
			return err
		}
		result := describeBackup(path, saved)
		if path == standardStream {
			notify(cmd, "Saved %s.", result)
		} else if err := output.write(cmd, result, text.Safe(fmt.Sprintf("Saved %s in %s.", result, path))+"\n"); err != nil {
			return err
		}
		if result.Damaged > 0 {
			return checkFailed("the backup lacks " + text.Count(result.Damaged, "message") + " that the broker found damaged on its disk; no older backup was deleted")
		} else if *keep == 0 {
			return nil
		}
		deleted, err := archive.Prune(args[0], *keep)
		for _, old := range deleted {
			notify(cmd, "Deleted %s.", old)
		}
		return err
	}
	return cmd
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (s *source) backUpTo(path string) (saved *backupfile.Reader, err error) {
	ctx, stop := untilInterrupted(s.cmd)
	defer stop()
	err = s.withClient(kube.Purpose{WholeBroker: true}, func(client *brokerclient.Client, _ *kube.Access) error {
		download := func(to io.Writer) error {
			return client.Backup(ctx, func(from io.Reader) (err error) {
				saved, err = checkBackup(s.cmd, "Saving", io.TeeReader(from, to))
				return err
			})
		}
		if path == standardStream {
			return download(s.cmd.OutOrStdout())
		}
		return archive.Save(path, download)
	})
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, errors.New("interrupted, and nothing was saved")
	case errors.As(err, new(*backupfile.InvalidError)):
		return nil, fmt.Errorf("nothing was saved: what the broker sent %w", err)
	}
	return saved, asAdministrator(err)
}

// asAdministrator explains a refusal of a user who has logged in.
func asAdministrator(err error) error {
	if errors.Is(err, brokerclient.ErrLogin) {
		return errors.New("the broker refused: this takes a user with the tag administrator")
	}
	return err
}

func checkBackup(cmd *cobra.Command, doing string, from io.Reader) (*backupfile.Reader, error) {
	shown, next := newProgress(cmd.ErrOrStderr()), int64(0)
	defer shown.clear()
	return backupfile.Check(from, func(r *backupfile.Reader) {
		if r.Bytes() >= next {
			next = r.Bytes() + progressBytes
			shown.show("%s: %d%%, %s", doing, r.Percent(), humanize.IBytes(uint64(r.Bytes())))
		}
	})
}

// backupReport is what the commands say of a backup.
type backupReport struct {
	File    string             `json:"file"`
	Bytes   int64              `json:"bytes"`
	Created time.Time          `json:"created"`
	Users   int                `json:"users"`
	Vhosts  []backupfile.Vhost `json:"vhosts"`
	Damaged int64              `json:"damaged"`
}

func describeBackup(path string, r *backupfile.Reader) backupReport {
	return backupReport{path, r.Bytes(), r.Summary.Created, r.Summary.Users, r.Summary.Vhosts, r.Trailer.Damaged}
}

func (b backupReport) String() string {
	return fmt.Sprintf("%s (%s)", describeContents(b.Vhosts, b.Users), humanize.IBytes(uint64(b.Bytes)))
}

func describeContents(vhosts []backupfile.Vhost, users int) string {
	var queues, messages int64
	for _, v := range vhosts {
		queues, messages = queues+v.Queues, messages+v.Messages
	}
	return fmt.Sprintf("%s, %s, %s and %s", text.Count(len(vhosts), "vhost"), text.Count(users, "user"), text.Count(queues, "queue"), text.Count(messages, "message"))
}
