package scan

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v3/process"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

func waitUntil(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for " + what)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newTestScanner(t *testing.T, selects func(args []string) bool) *Scanner {
	t.Helper()
	scanner := must(New())
	scanner.Watch(func(args []string, _ string) bool { return selects != nil && selects(args) })
	return scanner
}

// startShell runs a script that waits for its stdin. The shell ends when the test does, or the result is closed.
func startShell(t *testing.T, adjust func(*exec.Cmd), script string, args ...string) (*exec.Cmd, io.WriteCloser) {
	t.Helper()
	cmd := exec.Command("bash", append([]string{"-c", script}, args...)...)
	stdin := must(cmd.StdinPipe())
	if adjust != nil {
		adjust(cmd)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = stdin.Close()
		_ = cmd.Wait()
	})
	return cmd, stdin
}

func TestSelfTestPasses(t *testing.T) {
	if self, err := newTestScanner(t, nil).SelfTest(); err != nil || self.PID != os.Getpid() {
		t.Errorf("got %+v, %v", self, err)
	}
}

func TestReadersAgreeWithGopsutil(t *testing.T) {
	dir := must(filepath.EvalSymlinks(t.TempDir()))
	started := time.Now()
	cmd, _ := startShell(t, func(cmd *exec.Cmd) {
		cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, []string{"WANTED=a b", "SECRET=1"}, &syscall.SysProcAttr{Setsid: true}
	}, "read", "a b", "", "last")
	pid := cmd.Process.Pid
	snapshot, other := must(newTestScanner(t, nil).Rescan()), must(process.NewProcess(int32(pid)))

	row := must(snapshot.Process(pid))
	if row.PPID != int(must(other.Ppid())) || row.PPID != os.Getpid() || row.Name != must(other.Name()) ||
		!slices.Contains(must(other.Uids()), int32(row.EUID)) || row.Session != pid || row.Group != pid || row.Init {
		t.Errorf("got %+v", row)
	}
	if row.Age > time.Since(started)+time.Second || row.Start < must(snapshot.Process(os.Getpid())).Start {
		t.Errorf("it is older than its start: %+v", row)
	}
	args := must(snapshot.Args(pid))
	if !slices.Equal(args, cmd.Args) {
		t.Errorf("arguments: got %q", args)
	}
	if got := must(snapshot.Directory(pid)); got != dir {
		t.Errorf("directory: got %q", got)
	}
	if !slices.Contains(must(snapshot.Children(os.Getpid())), pid) || !slices.Equal(must(snapshot.Group(pid)), []int{pid}) {
		t.Error("it is missing from its parent's children or from its group")
	}
	if env, err := snapshot.Env(pid, []string{"WANTED", "UNSET"}); !errors.Is(err, proc.ErrWithheld) && (len(env) != 1 || env["WANTED"] != "a b") {
		t.Errorf("environment: got %q, %v", env, err)
	}
	if runtime.GOOS != "linux" {
		return // there gopsutil splits arguments at spaces
	}
	if theirs := must(other.CmdlineSlice()); !slices.Equal(args, theirs) {
		t.Errorf("gopsutil has the arguments %q", theirs)
	}
	self, otherSelf := must(snapshot.Process(os.Getpid())), must(process.NewProcess(int32(os.Getpid())))
	if rss := must(otherSelf.MemoryInfo()).RSS; self.RSS < rss/4 || self.RSS > rss*4 {
		t.Errorf("RSS is %d, and %d for gopsutil", self.RSS, rss)
	}
	if times := must(otherSelf.Times()); self.CPU.Seconds() > times.User+times.System+0.001 {
		t.Errorf("CPU is %s, and later %+v for gopsutil", self.CPU, times)
	}
}

func TestDirectoryThatWasDeleted(t *testing.T) {
	dir := filepath.Join(must(filepath.EvalSymlinks(t.TempDir())), "job")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	cmd, _ := startShell(t, func(cmd *exec.Cmd) { cmd.Dir = dir }, "read")
	if err := os.Remove(dir); err != nil {
		t.Fatal(err)
	}
	if got, err := must(newTestScanner(t, nil).Rescan()).Directory(cmd.Process.Pid); got != dir {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestScanFindsWhatIsBornAndForgetsWhatDies(t *testing.T) {
	mark := t.TempDir()
	scanner := newTestScanner(t, func(args []string) bool { return slices.Contains(args, mark) })
	must(must(scanner.Scan()).Children(os.Getpid()))
	cmd, stdin := startShell(t, nil, "read", mark)

	snapshot := must(scanner.Scan())
	if !slices.Equal(snapshot.Watched(), []int{cmd.Process.Pid}) || !slices.Contains(must(snapshot.Children(os.Getpid())), cmd.Process.Pid) {
		t.Fatalf("watching %v", snapshot.Watched())
	}
	id := must(snapshot.Process(cmd.Process.Pid)).ID
	if _, err := scanner.State(proc.ID{PID: id.PID, Start: id.Start + 1}); !errors.Is(err, proc.ErrGone) {
		t.Errorf("another start time: got %v", err)
	}
	_ = stdin.Close()
	waitUntil(t, "a zombie to count as gone", func() bool {
		_, err := scanner.State(id)
		return errors.Is(err, proc.ErrGone)
	})
	_ = cmd.Wait()
	if watched := must(scanner.Scan()).Watched(); len(watched) > 0 {
		t.Errorf("still watching %v", watched)
	}
}

func TestLateExecIsFound(t *testing.T) {
	for name, settled := range map[string]bool{"while young, at once": false, "once settled, by the full pass": true} {
		t.Run(name, func(t *testing.T) {
			mark := t.TempDir()
			scanner := newTestScanner(t, func(args []string) bool { return slices.Contains(args, mark) })
			cmd, stdin := startShell(t, func(cmd *exec.Cmd) { cmd.Env = append(os.Environ(), "MARK="+mark) },
				`read; exec bash -c read "$MARK"`)
			must(scanner.Scan())
			must(scanner.Scan())
			pid := cmd.Process.Pid
			if settled {
				delete(scanner.unsettled, pid)
			}
			must(io.WriteString(stdin, "\n"))
			waitUntil(t, "the exec", func() bool {
				args, _ := scanner.system().Args(pid)
				return slices.Contains(args, mark)
			})
			if settled {
				scanner.listedAt = scanner.listedAt.Add(-listEvery)
			}
			if watched := must(scanner.Scan()).Watched(); !slices.Equal(watched, []int{pid}) {
				t.Errorf("watching %v, not %d", watched, pid)
			}
		})
	}
}
