package scan

import (
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

func freshSnapshot(t *testing.T) *Snapshot {
	scanner, err := New()
	if err != nil {
		t.Fatal(err)
	}
	snapshot, err := scanner.Rescan()
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

func connectedPair(t *testing.T, network, address string) (client, server net.Conn) {
	listener, err := net.Listen(network, address)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	target := listener.Addr().String()
	if tcp, ok := listener.Addr().(*net.TCPAddr); ok {
		target = (&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: tcp.Port}).String()
	}
	if client, err = net.Dial(network, target); err == nil {
		server, err = listener.Accept()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	return client, server
}

func TestTrafficChangesWithDataAlone(t *testing.T) {
	for _, address := range []string{"127.0.0.1:0", ":0"} { // sst listens on the second, with mapped addresses
		client, server := connectedPair(t, "tcp", address)
		count := func() uint64 {
			snapshot := freshSnapshot(t)
			sockets, _ := snapshot.Sockets(os.Getpid())
			traffic, err := snapshot.Traffic(os.Getpid())
			for _, socket := range sockets {
				if count, told := traffic[socket.End]; told && socket.Remote.String() == client.LocalAddr().String() {
					return count
				}
			}
			t.Fatalf("on %s the connection is not in %v (%v)", address, traffic, err)
			return 0
		}
		silent := count()
		if again := count(); again != silent {
			t.Errorf("on %s a silent connection went from %d to %d", address, silent, again)
		}
		_, _ = client.Write([]byte("x"))
		_, _ = server.Read(make([]byte, 1))
		if count() == silent {
			t.Errorf("on %s data did not show", address)
		}
	}
}

func TestUnixConnectionNamesItsPeer(t *testing.T) {
	dir, err := os.MkdirTemp("/tmp", "") // short enough for macOS
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "resolver")
	connectedPair(t, "unix", path)
	sockets, err := freshSnapshot(t).Sockets(os.Getpid())
	for _, socket := range sockets {
		if socket.PeerName == path && socket.Name == "" {
			return
		}
	}
	t.Errorf("no connection to %s in %+v (%v)", path, sockets, err)
}

func TestHoldsFile(t *testing.T) {
	name := strings.Repeat("long", 50) + ".json"
	file, err := os.Create(filepath.Join(t.TempDir(), name))
	if err != nil {
		t.Fatal(err)
	}
	expect := func(suffix string, want bool) {
		t.Helper()
		if got, err := freshSnapshot(t).HoldsFile(os.Getpid(), suffix); got != want || err != nil {
			t.Errorf("got %t, %v", got, err)
		}
	}
	expect("/"+name, true)
	expect("/other/"+name, false)
	_ = os.Remove(file.Name())
	expect("/"+name, true)
	_ = file.Close()
	expect("/"+name, false)
}

func TestHalfClosedConnectionLastsUntilItsClientHasGone(t *testing.T) {
	client, accepted := connectedPair(t, "tcp", "127.0.0.1:0")
	if err := client.(*net.TCPConn).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(accepted); err != nil {
		t.Fatal(err)
	}
	isListed := func(end net.Conn) bool {
		return slices.ContainsFunc(must(freshSnapshot(t).Sockets(os.Getpid())), func(s proc.Socket) bool {
			return s.Local.String() == end.LocalAddr().String() && s.Remote.String() == end.RemoteAddr().String()
		})
	}
	if !isListed(client) || !isListed(accepted) {
		t.Errorf("of a half-closed connection, the client's end is listed: %t, and the server's: %t", isListed(client), isListed(accepted))
	}
	_ = client.Close()
	waitUntil(t, "the server's end to go with its client", func() bool { return !isListed(accepted) })
}

func TestDatagramPeersHaveNoPortUnlessConnected(t *testing.T) {
	server, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	sender, err := net.Dial("udp", server.LocalAddr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer sender.Close()
	peers, err := freshSnapshot(t).DatagramPeers(os.Getpid())
	slices.SortFunc(peers, netip.AddrPort.Compare)
	if len(peers) != 2 || peers[0].Port() != 0 || peers[1].String() != server.LocalAddr().String() {
		t.Errorf("the UDP peers are %v (%v)", peers, err)
	}
}

func TestBusyTellsARunningProcessFromASleepingOne(t *testing.T) {
	// The thread that asks is running.
	if busy, err := freshSnapshot(t).Busy(os.Getpid()); !busy || err != nil {
		t.Errorf("the caller is busy: %t (%v)", busy, err)
	}
	reader := exec.Command("cat")
	input, err := reader.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := reader.Start(); err != nil {
		t.Fatal(err)
	}
	defer reader.Wait() //nolint:errcheck // it exits at the end of its input
	defer input.Close()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		busy, err := freshSnapshot(t).Busy(reader.Process.Pid)
		if err == nil && !busy {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("a process that waits for input is busy: %t (%v)", busy, err)
		}
	}
}
