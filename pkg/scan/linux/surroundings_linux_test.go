package linux

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

func TestOneUnreadablePartOfTheSurroundingsDoesNotHideTheOther(t *testing.T) {
	root := t.TempDir()
	modified := time.Unix(1000, 0)
	if err := errors.Join(
		os.MkdirAll(filepath.Join(root, "1/net"), 0o700),
		os.WriteFile(filepath.Join(root, "1/net/snmp"), []byte("Tcp: AttemptFails\nTcp: 129\n"), 0o600),
		os.MkdirAll(filepath.Join(root, "2/cwd"), 0o700),
		os.Chtimes(filepath.Join(root, "2/cwd"), modified, modified),
	); err != nil {
		t.Fatal(err)
	}
	dir, err := os.Open(root)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = dir.Close() })
	sys := &System{root: int(dir.Fd())}
	for pid, want := range map[int]proc.Surroundings{1: {FailedConnections: 129}, 2: {FolderModified: modified.UnixNano()}} {
		if got := sys.Surroundings(pid); got != want {
			t.Errorf("process %d: got %+v, want %+v", pid, got, want)
		}
	}
}

func TestParseFailedConnections(t *testing.T) {
	const names = "Icmp: InMsgs\nIcmp: 9\nTcp: MaxConn ActiveOpens AttemptFails EstabResets\n"
	if got, err := parseFailedConnections([]byte(names + "Tcp: -1 4055 129 510\nUdp: InErrors\nUdp: 1\n")); err != nil || got != 129 {
		t.Errorf("got %d, %v", got, err)
	}
	for _, text := range []string{"", names, names + "Tcp: -1 4055\n", "Tcp: MaxConn\nTcp: 7\n"} {
		if got, err := parseFailedConnections([]byte(text)); err == nil {
			t.Errorf("%q was read as %d", text, got)
		}
	}
}
