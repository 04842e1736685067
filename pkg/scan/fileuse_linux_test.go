package scan

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

func ownFileUse(t *testing.T) proc.FileUse {
	t.Helper()
	use, err := freshSnapshot(t).FileUse(os.Getpid())
	if err != nil {
		t.Fatal(err)
	}
	return use
}

func openForTest(t *testing.T, path string, flags int) *os.File {
	t.Helper()
	file, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func TestReadingIsProgress(t *testing.T) {
	input := openForTest(t, "/proc/self/exe", os.O_RDONLY)
	before := ownFileUse(t)
	if _, err := input.Read(make([]byte, 100)); err != nil {
		t.Fatal(err)
	}
	if ownFileUse(t).Progress == before.Progress {
		t.Error("a read did not show")
	}
}

func TestSleepsAreCounted(t *testing.T) {
	cmd, stdin := startShell(t, nil, "read")
	defer stdin.Close()
	waitUntil(t, "the shell's wait for input to be counted", func() bool {
		return must(freshSnapshot(t).FileUse(cmd.Process.Pid)).Sleeps > 0
	})
}

func TestWritingToMappedTmpfsIsProgress(t *testing.T) {
	const size = 8 << 20 // well above the slack of the kernel's counters
	fd, err := unix.MemfdCreate("output", unix.MFD_CLOEXEC)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(fd)
	if err := unix.Ftruncate(fd, size); err != nil {
		t.Fatal(err)
	}
	mapped, err := unix.Mmap(fd, 0, size, unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Munmap(mapped) //nolint:errcheck // it was just mapped
	before := ownFileUse(t)
	clear(mapped)
	if ownFileUse(t).Progress == before.Progress {
		t.Error("the writes did not show")
	}
}

func TestEndsOfPipesLeadToEachOther(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	if err := unix.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	before := ownFileUse(t).Pipes
	openForTest(t, path, os.O_RDONLY|unix.O_NONBLOCK)
	openForTest(t, path, os.O_WRONLY)
	read, write, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer read.Close()
	defer write.Close()

	added := slices.DeleteFunc(slices.Clone(ownFileUse(t).Pipes), func(p proc.Pipe) bool { return slices.Contains(before, p) })
	if len(added) != 4 || !added[0].Named || added[3].Named {
		t.Fatalf("two pipes were read as %+v", added)
	}
	for _, pipe := range added {
		if pipe.End == pipe.Far || !slices.ContainsFunc(added, func(far proc.Pipe) bool { return far.End == pipe.Far && far.Far == pipe.End }) {
			t.Errorf("%+v has no far end in %+v", pipe, added)
		}
	}
}
