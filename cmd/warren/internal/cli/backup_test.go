package cli_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func backedUp(t *testing.T) (source *live, file string) {
	t.Helper()
	source, file = startBroker(t), filepath.Join(t.TempDir(), "shop.backup")
	source.queue("orders", nil)
	source.fill("orders", "one", "two", strings.Repeat("x", 8<<20))
	source.warren("backup", file).exits(0, "Saved 1 vhost, 1 user, 1 queue and 3 messages (8.0 MiB) in "+file)
	return source, file
}

func namesIn(t *testing.T, folder string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(folder)
	must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestABackupIsPrivateAndIsRestoredOnce(t *testing.T) {
	_, file := backedUp(t)
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v: %v", info, err)
	}
	warren(t, "restore", "--check", file).exits(0, "is whole", "vhost /: 1 queue, 3 messages")
	target := startBroker(t)
	target.warren("restore", file).exits(0, "Restored 1 vhost, 0 users, 1 queue and 3 messages", `- user "guest"`)
	target.warren("restore", file).exits(2, "nothing was restored from "+file, "holds messages (3)")
	target.warren("restore", file, "--vhost", "shop").exits(2, "no vhost 'shop'")
	target.warren("restore", file, "--vhost", "").exits(2, "--vhost is empty")
	if got := target.drain("orders"); len(got) != 3 || string(got[1].Body) != "two" {
		t.Errorf("the queue had %d messages", len(got))
	}
}

func TestACutOrDamagedFileIsRefusedByName(t *testing.T) {
	_, file := backedUp(t)
	whole, err := os.ReadFile(file)
	must(t, err)
	target, flipped := startBroker(t), slices.Clone(whole)
	flipped[len(flipped)/2] ^= 1
	for problem, content := range map[string][]byte{"is cut short": whole[:len(whole)-5], "is damaged": flipped, "is empty": nil} {
		bad := save(t, t.TempDir(), "bad.backup", string(content))
		target.warren("restore", bad).exits(2, bad+" "+problem)
		pipe(t, string(content), "restore", "-", "--url", target.url).exits(2, "nothing was restored from standard input", problem)
	}
	if _, queues := target.call("GET", "queues", ""); queues != "[]" {
		t.Errorf("the broker has %s", queues)
	}
}

func TestABackupLogsInWithAMountedSecret(t *testing.T) {
	source, secret := startBroker(t), t.TempDir()
	save(t, secret, "managementUri", source.url)
	warren(t, "backup", t.TempDir(), "--secret-dir", secret).exits(2, "Broker's Secret", "uri")
	save(t, secret, "uri", strings.Replace(source.uri, "//", "//guest:guest@", 1))
	warren(t, "backup", t.TempDir(), "--secret-dir", secret).exits(0, "1 vhost")
}

func TestABackupGoesThroughAPipe(t *testing.T) {
	source, _ := backedUp(t)
	target := startBroker(t)
	pipe(t, source.warren("backup", "-").exits(0).stdout, "restore", "-", "--url", target.url).exits(0, "3 messages")
}

func TestABackupReplacesOnlyABackupAndOnlyOnceItIsWhole(t *testing.T) {
	source, file := backedUp(t)
	source.drain("orders")
	source.call("PUT", "users/watcher", `{"password": "watcher", "tags": "monitoring"}`)
	warren(t, "backup", file, "--url", strings.Replace(source.url, "//", "//watcher:watcher@", 1)).exits(2, "tag administrator")
	warren(t, "restore", "--check", file).exits(0, "3 messages")
	source.warren("backup", file).exits(0, "0 messages")

	folder := filepath.Dir(file)
	source.warren("backup", save(t, folder, "notes.txt", "mine")).exits(2, "is not a backup, so it is left alone")
	source.warren("backup", filepath.Join(folder, "missing", "b")).exits(2, "cannot write", "no such file")
	source.warren("backup", filepath.Join(folder, "missing")+"/").exits(2, "there is no folder")
	source.warren("backup", file, "--keep", "2").exits(2, "needs a folder")
	if got := namesIn(t, folder); !slices.Equal(got, []string{"notes.txt", "shop.backup"}) {
		t.Errorf("the folder has %q", got)
	}
}

func TestAFolderKeepsItsNewestBackupsAndAllElse(t *testing.T) {
	source, folder := startBroker(t), t.TempDir()
	source.queue("orders", nil)
	save(t, folder, "warren-before-the-upgrade.backup", "mine")
	save(t, folder, ".warren-backup-1.partial", "being written")
	must(t, os.Chtimes(save(t, folder, ".warren-backup-2.partial", "abandoned"), time.Time{}, time.Now().Add(-time.Hour)))
	for range 3 {
		source.fill("orders", "m")
		source.warren("backup", folder, "--keep", "2").exits(0)
	}
	names := namesIn(t, folder)
	if len(names) != 4 || names[0] != ".warren-backup-1.partial" || names[3] != "warren-before-the-upgrade.backup" {
		t.Fatalf("the folder has %q", names)
	}
	save(t, folder, "warren-20200101T000000.000Z.backup", "WARREN")
	warren(t, "restore", "--check", folder).exits(1, "is cut short", "2 messages", "3 messages")
	startBroker(t).warren("restore", folder).exits(0, "3 messages", names[2])
}
