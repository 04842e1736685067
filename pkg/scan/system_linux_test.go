package scan

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"
)

func TestSocketFilesAgreeWithSockDiag(t *testing.T) {
	tcp := must(net.Listen("tcp4", "127.0.0.1:0"))
	defer tcp.Close()
	local := must(net.Listen("unix", filepath.Join(t.TempDir(), "s")))
	defer local.Close()
	sys := must(newSystem())
	own := must(sys.ends(os.Getpid()))
	for _, kind := range []tableKind{tcpListeners, tcpSockets, unixSockets} {
		ownListeners := func(table *socketTable) (ends []End) {
			for _, socket := range table.all {
				if socket.Listening && slices.Contains(own, socket.End) {
					ends = append(ends, socket.End)
				}
			}
			return ends
		}
		diag, files := ownListeners(must(diagTable(kind))), ownListeners(must(sys.procTable(os.Getpid(), kind)))
		if len(diag) != 1 || !slices.Equal(diag, files) {
			t.Errorf("table %d: sock_diag has %v, the files have %v", kind, diag, files)
		}
	}
}

func TestChildrenWithoutTheKernelsList(t *testing.T) {
	cmd, _ := startShell(t, nil, "read")
	sys := must(newSystem())
	sys.listsChildren = false
	if children := must(sys.children(os.Getpid())); !slices.Equal(children, []int{cmd.Process.Pid}) {
		t.Errorf("got %v", children)
	}
}

func TestAThreadIsNoProcess(t *testing.T) {
	sys := must(newSystem())
	threads := slices.DeleteFunc(must(sys.readNumbers("self/task")), func(tid int) bool { return tid == os.Getpid() })
	if row, err := sys.stat(threads[0]); err == nil {
		t.Errorf("got %+v", row)
	}
}

func TestAYoungProcessWithoutArgumentsIsADoubtButNoFault(t *testing.T) {
	cmd, _ := startShell(t, nil, "read")
	pid := cmd.Process.Pid
	scanner := newTestScanner(t, nil)
	must(scanner.Rescan())

	// A /proc in which the process is as in the middle of an exec.
	root := t.TempDir()
	if err := os.CopyFS(root, fstest.MapFS{
		procPath(pid, "cmdline"): {},
		procPath(pid, "environ"): {},
		procPath(pid, "stat"):    {Data: must(os.ReadFile("/proc/" + procPath(pid, "stat")))},
	}); err != nil {
		t.Fatal(err)
	}
	dir := must(os.Open(root))
	defer dir.Close()
	scanner.system.proc, scanner.denied = int(dir.Fd()), 0

	snapshot := scanner.sweep([]int{pid})
	_, again := scanner.unsettled[pid]
	if failed, _ := snapshot.Errors(); failed != 0 || snapshot.Unreadable() != 0 || !again {
		t.Errorf("%d errors, %d unreadable, read again: %t", failed, snapshot.Unreadable(), again)
	}
	// An environment that is withheld, or gone, would count as one without an opt-out.
	if _, err := scanner.system.env(pid, []string{"HOME"}); err == nil || errors.Is(err, ErrWithheld) || errors.Is(err, ErrGone) {
		t.Errorf("its environment should be in doubt, and gives: %v", err)
	}
}

func TestAWrappedPIDCounterForcesAFullPass(t *testing.T) {
	sys := must(newSystem())
	sys.lastPID = 1 << 30
	if _, complete := sys.born(); complete {
		t.Error("a counter that went down was trusted")
	}
}
