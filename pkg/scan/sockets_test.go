package scan

import (
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

func holdersOf(t *testing.T, snapshot *Snapshot, end proc.End) []int {
	t.Helper()
	var pids []int
	for pid, err := range snapshot.Holders(end, os.Getpid()) {
		if err != nil {
			t.Fatal(err)
		}
		pids = append(pids, pid)
	}
	return pids
}

func TestSocketsHaveBothEndsOfAConnection(t *testing.T) {
	listener := must(net.Listen("tcp4", "127.0.0.1:0"))
	defer listener.Close()
	client := must(net.Dial("tcp4", listener.Addr().String()))
	defer client.Close()
	server := must(listener.Accept())
	defer server.Close()
	address, from := listener.Addr().(*net.TCPAddr).AddrPort(), client.LocalAddr().(*net.TCPAddr).AddrPort()

	snapshot := must(newTestScanner(t, nil).Rescan())
	sockets := must(snapshot.Sockets(os.Getpid()))
	for _, pair := range [][2]netip.AddrPort{{address, from}, {from, address}} {
		if !slices.ContainsFunc(sockets, func(s proc.Socket) bool { return s.Local == pair[0] && s.Remote == pair[1] && !s.Listening }) {
			t.Errorf("no connection %v in %+v", pair, sockets)
		}
	}
	listeners := must(snapshot.Listeners(os.Getpid(), address, true))
	if len(listeners) != 1 || !slices.Contains(holdersOf(t, snapshot, listeners[0].End), os.Getpid()) {
		t.Errorf("got the listeners %+v", listeners)
	}
}

func TestStreamsAreLostOnlyWhenTheFarEndCloses(t *testing.T) {
	for name, channel := range map[string]func() (far, near *os.File){
		"pipe": func() (far, near *os.File) {
			far, near, _ = os.Pipe()
			return far, near
		},
		"socket": func() (far, near *os.File) {
			syscall.ForkLock.Lock()
			defer syscall.ForkLock.Unlock()
			fds := must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0))
			syscall.CloseOnExec(fds[0])
			syscall.CloseOnExec(fds[1])
			return os.NewFile(uintptr(fds[0]), "far"), os.NewFile(uintptr(fds[1]), "near")
		},
	} {
		t.Run(name, func(t *testing.T) {
			far, near := channel()
			cmd, _ := startShell(t, func(cmd *exec.Cmd) { cmd.Stdout = near }, "read")
			_ = near.Close()
			scanner := newTestScanner(t, nil)

			snapshot := must(scanner.Rescan())
			streams := must(snapshot.Streams(cmd.Process.Pid))
			if streams[1].Kind != proc.Channel || streams[1].Lost || streams[2].Kind != proc.Inert {
				t.Fatalf("while open: %+v", streams)
			}
			for _, stream := range streams[:2] {
				if holders := holdersOf(t, snapshot, stream.Far); !slices.Equal(holders, []int{os.Getpid()}) {
					t.Errorf("the far end of %+v is held by %v", stream, holders)
				}
			}
			_ = far.Close()
			if streams = must(must(scanner.Rescan()).Streams(cmd.Process.Pid)); !streams[1].Lost || streams[0].Lost || streams[1].End == 0 {
				t.Errorf("once stdout is closed: %+v", streams)
			}
		})
	}
}
