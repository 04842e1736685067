package storage

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/reaperd/reaperd/internal/tool/remote"
)

var me = uint32(os.Geteuid())

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// openFolder returns a folder that every user can reach, which t.TempDir is not.
func openFolder(t *testing.T) string {
	root, err := os.MkdirTemp("/tmp", "storage")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(root)) })
	must(t, os.Chmod(root, 0o755))
	return root
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)))
}

type named struct{ Name string }

func TestNothingBehindAClosedFolderIsShownToAnotherUser(t *testing.T) {
	root := openFolder(t)
	write(t, root+"/home/team/secret.json", `{"name":"secret"}`)
	write(t, root+"/public/open.json", `{"name":"open"}`)
	must(t, os.Symlink(root+"/home/team", root+"/public/link"))
	must(t, os.Symlink("../home/team/secret.json", root+"/public/link.json"))
	must(t, errors.Join(os.Chmod(root+"/home/team", 0o777), os.Chmod(root+"/home", 0o700)))
	// The owner's own read leaves an answer in memory.
	if got, _, err := ReadFields[named](Folder{Path: root, UID: me}, "home/team/secret.json"); got.Name != "secret" {
		t.Fatal(err)
	}

	visitor := Folder{Path: root, UID: me + 1}
	for _, key := range []string{"home/team/secret.json", "home/team/absent.json", "public/link/secret.json", "public/link.json"} {
		_, statErr := visitor.Stat(key)
		got, _, readErr := ReadFields[named](visitor, key)
		if !errors.Is(statErr, fs.ErrPermission) || !errors.Is(readErr, fs.ErrPermission) || got.Name != "" {
			t.Errorf("%s: %v; %+v, %v", key, statErr, got, readErr)
		}
	}
	for _, key := range []string{"home/team", "home/absent", "public/link"} {
		if entries, err := visitor.List(key); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("%s: %+v, %v", key, entries, err)
		}
	}
	if got, _, err := ReadFields[named](visitor, "public/open.json"); got.Name != "open" {
		t.Errorf("a file that anyone may read: %v", err)
	}
}

type counted struct{}

func (counted) Size() int { return 0 }

func TestAFileIsDecodedOnceForEachChange(t *testing.T) {
	for name, failure := range map[string]error{"sound": nil, "damaged": ErrDamaged, "oversized": ErrTooLarge} {
		folder, decodings := Folder{Path: t.TempDir(), UID: me}, 0
		decoder := func(io.Reader) (counted, error) {
			decodings++
			return counted{}, failure
		}
		for change, content := range []string{"a", "bb"} {
			write(t, folder.File("state"), content)
			for range 3 {
				if _, _, err := Decode(folder, "state", decoder); !errors.Is(err, failure) || decodings != change+1 {
					t.Fatalf("%s: %d decodings, %v", name, decodings, err)
				}
			}
		}
	}
}

func TestOnlyARegularFileIsOpened(t *testing.T) {
	root := openFolder(t)
	must(t, errors.Join(syscall.Mkfifo(root+"/fifo", 0o666), os.Symlink("/dev/zero", root+"/device"), os.Symlink("loop", root+"/loop")))
	for _, uid := range []uint32{me, me + 1} {
		for key, want := range map[string]error{"fifo": errNotRegular, "device": errNotRegular, "loop": syscall.ELOOP} {
			if _, _, err := ReadFields[named](Folder{Path: root, UID: uid}, key); !errors.Is(err, want) {
				t.Errorf("%s for uid %d: %v", key, uid, err)
			}
		}
	}
}

func TestAFolderChangesOnlyWhatIsAsItWasRead(t *testing.T) {
	folder := Folder{Path: t.TempDir(), UID: me}
	first, err := folder.Put("lock/dev.json", []byte("first"), nil)
	must(t, err)
	_, createErr := folder.Put("lock/dev.json", []byte("twin"), nil)
	second, err := folder.Put("lock/dev.json", []byte("second"), &first)
	must(t, err)
	_, replaceErr := folder.Put("lock/dev.json", []byte("third"), &first)
	for _, err := range []error{createErr, replaceErr, folder.Delete(first)} {
		if !errors.Is(err, remote.ErrChanged) {
			t.Errorf("got %v", err)
		}
	}
	if err := (Folder{Path: folder.Path, UID: me + 1}).Delete(second); err == nil {
		t.Error("a file was removed on another user's behalf")
	}
	must(t, folder.Delete(second))
	if entries, err := folder.List("lock"); len(entries) > 0 || err != nil {
		t.Errorf("left: %+v, %v", entries, err)
	}
}

func TestStuckReadsAreLeftAndBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release, started := make(chan struct{}), make(chan struct{}, 2*maxReaders)
		stuck := func() (int, error) {
			started <- struct{}{}
			<-release
			return 0, nil
		}
		for range 2 * maxReaders {
			if _, err := inTime(me+7, readTimeout, stuck); !errors.Is(err, errSlow) {
				t.Fatal(err)
			}
		}
		if _, err := inTime(me+8, readTimeout, func() (int, error) { return 0, nil }); len(started) != maxReaders || err != nil {
			t.Errorf("%d reads started, and another user's gave %v", len(started), err)
		}
		close(release)
		synctest.Wait()
		clear(allowances.byUser) // Their channels belong to this test's bubble.
	})
}

func TestAReaderThatPanicsIsADoubt(t *testing.T) {
	if _, err := inTime(me, readTimeout, func() (int, error) { panic("secret") }); err == nil || strings.Contains(err.Error(), "secret") {
		t.Error(err)
	}
}
