//go:build linux && root

package history

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/reaperd/reaperd/internal/state"
)

const otherUID = 54321

func ownerOf(info os.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

func TestRootLeavesAUsersHistoryToTheUser(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Chown(dir, otherUID, -1))
	must(t, Open(dir).Append(action(1)))
	must(t, (&Writer{folder: state.At(dir)}).Append(action(2))) // with no room, it rotates
	for _, name := range []string{currentFile, previousFile, lockFile} {
		if owner := ownerOf(stat(t, dir, name)); owner != otherUID {
			t.Errorf("%s belongs to uid %d", name, owner)
		}
	}
	expectLog(t, read(t, dir), 0, 1, 2)
}

func TestRootDoesNotWriteToAStrangersFile(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, currentFile), nil, 0o600))
	must(t, os.Chown(filepath.Join(dir, currentFile), otherUID, -1))
	if err := Open(dir).Append(action(1)); !strings.Contains(fmt.Sprint(err), "belongs to uid 54321") {
		t.Errorf("got %v", err)
	}
	expectLog(t, read(t, dir), 0)
}

func TestRootDoesNotWriteThroughAHardLinkInAUsersFolder(t *testing.T) {
	dir, target := t.TempDir(), filepath.Join(t.TempDir(), "target")
	must(t, os.Chown(dir, otherUID, -1))
	must(t, os.WriteFile(target, nil, 0o600))
	must(t, os.Link(target, filepath.Join(dir, currentFile)))
	if err := Open(dir).Append(action(1)); !strings.Contains(fmt.Sprint(err), "hard link") {
		t.Errorf("got %v", err)
	}
	if info := stat(t, target); info.Size() != 0 || ownerOf(info) != 0 {
		t.Errorf("the target has %d bytes and belongs to uid %d", info.Size(), ownerOf(info))
	}
}
