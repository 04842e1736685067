package scan

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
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

func TestAWrappedPIDCounterForcesAFullPass(t *testing.T) {
	sys := must(newSystem())
	sys.lastPID = 1 << 30
	if _, complete := sys.born(); complete {
		t.Error("a counter that went down was trusted")
	}
}
