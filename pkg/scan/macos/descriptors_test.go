package macos

import (
	"errors"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/reaperd/reaperd/pkg/scan/proc"
	"github.com/reaperd/reaperd/test/macos/simulated"
)

var blank = make([]byte, 8)

func TestNoStreamIsLostWithoutProof(t *testing.T) {
	k := simulated.Boot(simulated.Options{})
	pipe, pipeFar := k.Pipe()
	pair, pairFar := k.SocketPair()
	lostPipe, closedPipe := k.Pipe()
	lostPair, closedPair := k.SocketPair()
	halfClosed, closedTCP := k.Listen("127.0.0.1:0").Accept()
	start(k.Self, pipeFar, pairFar)
	start(k.Self, closedPipe, closedPair, closedTCP).Exit()
	for name, test := range map[string]struct {
		file   *simulated.File
		flavor int
		edit   func([]byte, int) (int, error)
		fails  bool
	}{
		"pipe's peer blanked":     {pipe, pipeInfo, overwriting(168, blank...), true},
		"pipe's handle blanked":   {lostPipe, pipeInfo, overwriting(160, blank...), true},
		"pipe's record short":     {lostPipe, pipeInfo, func(_ []byte, n int) (int, error) { return n - 4, nil }, true},
		"pipe replaced":           {lostPipe, pipeInfo, failing(syscall.EBADF), true},
		"socket's handle blanked": {lostPair, socketInfo, overwriting(160, blank...), true},
		"socket replaced":         {lostPair, socketInfo, failing(syscall.ENOTSOCK), true},
		"file unreadable":         {k.Open("/tmp/log"), vnodeInfo, failing(syscall.EIO), true},
		"socket's peer blanked":   {pair, socketInfo, overwriting(264, blank...), false},
		"socket shut down":        {pair, socketInfo, overwriting(192, 0x32), false},
		"socket never connected":  {lostPair, socketInfo, overwriting(192, 0, 0), false},
		"TCP half closed":         {halfClosed, socketInfo, overwriting(0), false},
	} {
		got, err := must(New(tampered{k, callFDInfo, test.flavor, test.edit})).Stream(start(k.Self, test.file).PID, 0)
		if got.Lost || (err != nil) != test.fails || err == nil && got.Kind != proc.Channel {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestWhatHasNoTraceablePeerIsADevice(t *testing.T) {
	k := simulated.Boot(simulated.Options{})
	pid := start(k.Self, k.Open(os.DevNull)).PID
	for name, kernel := range map[string]tampered{
		"FIFO":   {k, callFDInfo, vnodeInfo, overwriting(28, 0xa4, 0x11)},
		"kqueue": {k, callPIDInfo, 1, overwriting(4, 5)},
	} {
		if got := must(must(New(kernel)).Streams(pid)); got != [3]proc.Stream{{Kind: proc.Device}} {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestGivesAllOfTheDescriptorsOrNone(t *testing.T) {
	k := simulated.Boot(simulated.Options{})
	pipe, _ := k.Pipe()
	pid := start(k.Self, pipe, k.Listen("127.0.0.1:80")).PID
	for cause, want := range map[error]error{
		syscall.ESRCH: proc.ErrGone, syscall.EPERM: proc.ErrDenied, syscall.ENOMEM: syscall.ENOMEM,
		syscall.EBADF: nil, syscall.ENOTSOCK: nil, // closed since it was listed
	} {
		s := must(New(tampered{k, callFDInfo, socketInfo, failing(cause)}))
		if ends, err := s.Ends(pid); (len(ends) == 1) != (want == nil) || !errors.Is(err, want) {
			t.Errorf("ends after %v: got %v, %v", cause, ends, err)
		}
		if sockets, err := s.Sockets(pid); sockets != nil || !errors.Is(err, want) {
			t.Errorf("sockets after %v: got %v, %v", cause, sockets, err)
		}
	}
}

func TestSocketsAreTheActiveStreamsEachOnce(t *testing.T) {
	k := simulated.Boot(simulated.Options{})
	listener := k.Listen("[::]:80")
	closeWait, far := listener.Accept()
	lost, farPair := k.SocketPair()
	start(k.Self, far, farPair).Exit()
	pid := start(k.Self, listener, listener, closeWait, lost).PID
	if got := must(must(New(k)).Sockets(pid)); len(got) != 1 || !got[0].Listening {
		t.Errorf("got %+v", got)
	}
	pair, _ := k.SocketPair()
	if got := must(must(New(tampered{k, callFDInfo, socketInfo, overwriting(176, 2)})).Sockets(start(k.Self, pair).PID)); got != nil {
		t.Errorf("a datagram socket gave %+v", got)
	}
}

func TestAFileWithoutAPathIsADoubt(t *testing.T) {
	k := simulated.Boot(simulated.Options{})
	s := must(New(k))
	if held, err := s.HoldsFile(start(k.Self, k.Open("")).PID, "/log"); err == nil {
		t.Errorf("got %t", held)
	}
	if held, err := s.HoldsFile(start(k.Self, k.Open(""), k.Open("/a/log")).PID, "/log"); !held || err != nil {
		t.Errorf("beside the file itself: got %t, %v", held, err)
	}
}

func TestListenersCoverTheAddress(t *testing.T) {
	const ipv6Only = "[::]:80 only"
	for _, test := range []struct {
		bound, address string
		covers         bool
	}{
		{"127.0.0.1:80", "127.0.0.1:80", true},
		{"127.0.0.1:80", "[::ffff:127.0.0.1]:80", true},
		{"0.0.0.0:80", "127.0.0.1:80", true},
		{"[::]:80", "127.0.0.1:80", true},
		{"[::]:80", "[::1]:80", true},
		{"[::1]:80", "[::1]:80", true},
		{"127.0.0.1:81", "127.0.0.1:80", false},
		{"10.0.0.1:80", "127.0.0.1:80", false},
		{"0.0.0.0:80", "[::1]:80", false},
		{ipv6Only, "127.0.0.1:80", false},
		{"[::1]:80", "127.0.0.1:80", false},
	} {
		k := simulated.Boot(simulated.Options{})
		kernel := tampered{k, callFDInfo, socketInfo, overwriting(0)}
		if test.bound == ipv6Only {
			kernel.edit = overwriting(288, 2)
		}
		listener := k.Listen(strings.TrimSuffix(test.bound, " only"))
		client, server := listener.Accept()
		start(start(k.Self, listener, client, server), listener)
		got := must(must(New(kernel)).Listeners(1, netip.MustParseAddrPort(test.address), true))
		seen := len(got) == 1 && got[0].End != 0
		if seen != test.covers || (k.Dials() == 0) != test.covers {
			t.Errorf("%+v: got %+v after %d dials", test, got, k.Dials())
		}
	}
}

func TestAWildcardMayHideAnUnreadableListener(t *testing.T) {
	for _, test := range []struct {
		bound string
		uid   uint32
		want  int
	}{{"0.0.0.0:80", 501, 2}, {"0.0.0.0:80", 0, 1}, {"127.0.0.1:80", 501, 1}} {
		k := simulated.Boot(simulated.Options{UID: test.uid})
		start(k.Self, k.Listen(test.bound))
		start(k.Self).BeginExit()
		if got := must(must(New(k)).Listeners(1, netip.MustParseAddrPort("127.0.0.1:80"), false)); len(got) != test.want {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}

func TestOnlyARefusalProvesThatNothingListens(t *testing.T) {
	k := simulated.Boot(simulated.Options{UID: 501})
	s := must(New(k))
	roots, full := k.Listen("127.0.0.1:81"), k.Listen("127.0.0.1:82")
	full.FillBacklog()
	start(k.Launchd, roots, full)
	closed := netip.MustParseAddrPort("127.0.0.1:80")
	if got, err := s.Listeners(1, closed, false); err == nil || k.Dials() != 0 {
		t.Errorf("without leave to dial: got %v, %v after %d dials", got, err, k.Dials())
	}
	for range 3 {
		if got, err := s.Listeners(1, closed, true); got != nil || err != nil {
			t.Errorf("a closed port: got %v, %v", got, err)
		}
		if got := must(s.Listeners(1, roots.Address(), true)); !slices.Equal(got, []proc.Socket{{Listening: true, Local: roots.Address()}}) {
			t.Errorf("another user's port: got %v", got)
		}
		if got, err := s.Listeners(1, full.Address(), true); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("a full backlog: got %v, %v", got, err)
		}
	}
	if k.Dials() != 3 {
		t.Errorf("one scan made %d dials to three ports", k.Dials())
	}
	if got, err := must(New(tampered{k, callListPIDs, 0, failing(syscall.EIO)})).Listeners(1, closed, true); err == nil {
		t.Errorf("without a list of pids: got %v", got)
	}
}

func FuzzAnswers(f *testing.F) {
	for flavor := range 10 {
		f.Add(uint8(flavor), uint16(160), blank)
		f.Add(uint8(flavor), uint16(0), []byte{0xff, 0xff, 0xff, 0xff})
		f.Add(uint8(flavor), uint16(535), []byte{0xff})
	}
	k := simulated.Boot(simulated.Options{})
	pipe, _ := k.Pipe()
	client, _ := k.ListenUnix("/tmp/s").Accept()
	pid := start(k.Self, pipe, client, k.Open("/a"), k.Listen("[::]:80")).PID
	f.Fuzz(func(t *testing.T, flavor uint8, at uint16, garbage []byte) {
		edit := func(answer []byte, n int) (int, error) { copy(answer[min(int(at), n):n], garbage); return n, nil }
		s := must(New(tampered{tampered{k, callPIDInfo, int(flavor), edit}, callFDInfo, int(flavor), edit}))
		streams, _ := s.Streams(pid)
		for _, stream := range streams {
			if stream.Lost && (stream.Kind != proc.Channel || stream.Far != 0) {
				t.Errorf("lost, yet %+v", stream)
			}
		}
		sockets, _ := s.Sockets(pid)
		for _, socket := range sockets {
			if socket.End == 0 || socket.Unix == socket.Local.IsValid() || socket.Local.Addr().Is4In6() {
				t.Errorf("socket %+v", socket)
			}
		}
		if ends, _ := s.Ends(pid); slices.Contains(ends, 0) {
			t.Error("a held end is zero")
		}
		if path, err := s.Directory(pid); err == nil && !strings.HasPrefix(path, "/") {
			t.Errorf("directory %q", path)
		}
	})
}

func TestAGarbledTCPTableGivesNoCounters(t *testing.T) {
	k := simulated.Boot(simulated.Options{})
	start(k.Self, k.ConnectOut("192.0.2.1:443"))
	whole := must(k.SysctlByName("net.inet.tcp.pcblist_n"))
	for name, raw := range map[string][]byte{
		"empty":           nil,
		"cut in a record": whole[:100],
		"zero length":     slices.Concat(whole[:24], blank, whole[32:]),
		"negative length": slices.Concat(whole[:24], []byte{0xff, 0xff, 0xff, 0xff}, whole[28:]),
		"another header":  whole[24:],
	} {
		if got, err := parseTraffic(raw); err == nil {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
