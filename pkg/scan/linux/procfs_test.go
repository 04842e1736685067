package linux

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

func statLine(name, state string, flags, threads, exitSignal int) []byte {
	return fmt.Appendf(nil, "82 (%s) %s 63 60 14 0 -1 %d 900 77 0 0 150 50 0 0 20 0 %d 0 123456 1000000 4321 "+
		"18446744073709551615 1 1 0 0 0 0 0 0 0 0 0 0 %d 1 0 0 0 0 0\n", name, state, flags, threads, exitSignal)
}

func TestParseStatTakesAnyName(t *testing.T) {
	for _, name := range []string{"node", "", "a) S 1 1 1", ") ", "((\n))", "\xff\x1b[2J"} {
		stat, err := parseStat(statLine(name, "S", 0, 7, 17))
		want := proc.Process{
			ID: proc.ID{PID: 82, Start: 123456}, Name: name, PPID: 63, Group: 60, Session: 14,
			CPU: 2 * time.Second, KernelCPU: 500 * time.Millisecond, ChildWork: 77, RSS: 4321,
		}
		if err != nil || stat != (procStat{process: want}) {
			t.Errorf("%q: got %+v, %v", name, stat, err)
		}
	}
}

func TestParseStatStates(t *testing.T) {
	for name, c := range map[string]struct {
		line                           []byte
		state                          proc.State
		noMemory, zombieLeader, thread bool
	}{
		"stopped":             {line: statLine("x", "T", 0, 1, 17), state: proc.Stopped},
		"stopped by a tracer": {line: statLine("x", "t", 0, 1, 17), state: proc.Stopped},
		"zombie":              {line: statLine("x", "Z", flagExiting, 1, 17), state: proc.Zombie, noMemory: true},
		"first thread exited": {line: statLine("x", "Z", flagExiting, 3, 17), zombieLeader: true},
		"exiting":             {line: statLine("x", "R", flagExiting, 1, 17), noMemory: true},
		"kernel thread":       {line: statLine("x", "I", flagKernelThread, 1, 17), noMemory: true},
		"thread":              {line: statLine("x", "S", 0, 3, -1), thread: true},
	} {
		s, err := parseStat(c.line)
		if err != nil || s.process.State != c.state || s.noMemory != c.noMemory || s.zombieLeader != c.zombieLeader || s.thread != c.thread {
			t.Errorf("%s: got %+v, %v", name, s, err)
		}
	}
	if _, err := parseStat(statLine("x", "X", 0, 1, 17)); !errors.Is(err, proc.ErrGone) {
		t.Errorf("a process that is being collected: got %v", err)
	}
	whole := statLine("x", "S", 0, 1, 17)
	for _, broken := range [][]byte{nil, whole[:40], []byte(strings.Replace(string(whole), "123456", "soon", 1))} {
		if _, err := parseStat(broken); err == nil || errors.Is(err, proc.ErrGone) {
			t.Errorf("%q: got %v", broken, err)
		}
	}
}

const statusText = "Name:\tnode\nPid:\t4001\nTracerPid:\t%s\nUid:\t1000\t0\t0\t0\nNSpid:\t%s\n"

func TestParseStatus(t *testing.T) {
	for text, want := range map[string]proc.Credentials{
		fmt.Sprintf(statusText, "0", "4001"):     {UID: 1000},
		fmt.Sprintf(statusText, "0", "4001\t11"): {UID: 1000},
		fmt.Sprintf(statusText, "0", "4001\t1"):  {UID: 1000, Init: true},
		fmt.Sprintf(statusText, "70", "4001"):    {UID: 1000, Traced: true},
	} {
		if got, err := parseStatus([]byte(text)); err != nil || got != want {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	// Either would otherwise pass for root, or for a process without a debugger.
	for _, text := range []string{"", "TracerPid:\t0\n", "Uid:\t1\t1\n", "TracerPid:\t0\nUid:\tx\t1\n"} {
		if _, err := parseStatus([]byte(text)); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestParseCmdlineKeepsWholeArguments(t *testing.T) {
	for data, want := range map[string][]string{
		"":                    nil,
		"node\x00a b\x00\x00": {"node", "a b", ""},
		"a title":             {"a title"},
	} {
		if got := parseCmdline([]byte(data)); !slices.Equal(got, want) {
			t.Errorf("%q: got %q", data, got)
		}
	}
}

func TestParseEnvironKeepsOnlyNamedVariables(t *testing.T) {
	got := proc.ParseEnviron([]byte("SECRET=A=0\x00A=1=2\x00A=3\x00AB=4\x00B\x00C=\x00"), []string{"A", "B", "C"})
	if want := map[string]string{"A": "1=2", "C": ""}; !maps.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestParseLinksAndLists(t *testing.T) {
	if inode, ok := parseInodeLink("pipe:[42]", "pipe"); !ok || inode != 42 {
		t.Errorf("got %d, %t", inode, ok)
	}
	for _, target := range []string{"socket:[42]", "/tmp/pipe:[42]", "pipe:[42", "pipe:[x]"} {
		if _, ok := parseInodeLink(target, "pipe"); ok {
			t.Errorf("%q passed for a pipe", target)
		}
	}
	if inodeEnd(42, pipeReadEnd) == inodeEnd(42, pipeWriteEnd) || inodeEnd(0, socketEnd) != 0 {
		t.Error("ends are not told apart")
	}
	if pids, err := parsePIDs([]byte("7 12 \n")); err != nil || !slices.Equal(pids, []int{7, 12}) {
		t.Errorf("got %v, %v", pids, err)
	}
	if _, err := parsePIDs([]byte("7 -1")); err == nil {
		t.Error("a negative pid was accepted")
	}
}

// The tables are as a little-endian kernel prints them.
const tcpTable = `  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode
   0: 0100007F:A028 00000000:0000 0A 00000000:00000000 00:00000000 00000000  1000        0 501 1 0 100 0 0 10 0
   1: 0100007F:A028 0100007F:C350 01 00000000:00000000 00:00000000 00000000  1000        0 502 1 0 20 4 30 10 -1
   2: 0100007F:A028 0100007F:C351 06 00000000:00000000 03:00000000 00000000     0        0 0 3 0
   3: 0000000000000000FFFF00000100007F:A029 00000000000000000000000000000000:0000 0A 0:0 0:0 0 0 0 503 1
`

func TestParseNetTCP(t *testing.T) {
	got, err := parseNetTCP([]byte(tcpTable), 1<<tcpListen|1<<tcpEstablished)
	at := netip.MustParseAddrPort
	want := []proc.Socket{
		{End: inodeEnd(501, socketEnd), Listening: true, Local: at("127.0.0.1:41000"), Remote: at("0.0.0.0:0")},
		{End: inodeEnd(502, socketEnd), Local: at("127.0.0.1:41000"), Remote: at("127.0.0.1:50000")},
		{End: inodeEnd(503, socketEnd), Listening: true, Local: at("127.0.0.1:41001"), Remote: at("[::]:0")},
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, broken := range []string{"", "\n", tcpTable[:130], strings.Replace(tcpTable, "A028", "PORT", 1)} {
		if _, err := parseNetTCP([]byte(broken), 1<<tcpListen); err == nil {
			t.Errorf("%q passed for a table", broken)
		}
	}
}

const unixTable = `Num       RefCount Protocol Flags    Type St Inode Path
0000: 00000002 00000000 00010000 0001 01 601 /run/a b.sock
0000: 00000003 00000000 00000000 0001 03 602 /tmp/x
broken by a line break
0000: 00000003 00000000 00000000 0001 03 603
0000: 00000002 00000000 00000000 0002 03 604
0000: 00000002 00000000 00000000 0001 01 605
`

func TestParseNetUnix(t *testing.T) {
	got, err := parseNetUnix([]byte(unixTable))
	want := []proc.Socket{
		{End: inodeEnd(601, socketEnd), Unix: true, Listening: true, Name: "/run/a b.sock"},
		{End: inodeEnd(602, socketEnd), Unix: true, Name: "/tmp/x"},
		{End: inodeEnd(603, socketEnd), Unix: true},
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := parseNetUnix(nil); err == nil {
		t.Error("an empty file passed for a table")
	}
}

func FuzzStatName(f *testing.F) {
	f.Add("a) Z 1 (b")
	f.Fuzz(func(t *testing.T, name string) {
		stat, err := parseStat(statLine(name, "S", 0, 1, 17))
		if p := stat.process; err != nil || p.Name != name || p.PPID != 63 || p.Start != 123456 || p.State != proc.Running {
			t.Errorf("the name changed what was read: %+v, %v", stat, err)
		}
	})
}

func FuzzProcFiles(f *testing.F) {
	for _, seed := range []string{
		string(statLine("x", "S", 0, 1, 17)), fmt.Sprintf(statusText, "0", "1"), tcpTable, unixTable, "A=1\x00B=2\x00", "1 2",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if stat, err := parseStat(data); err == nil && (stat.process.PID < 0 || stat.process.PPID < 0) {
			t.Errorf("a negative pid: %+v", stat)
		}
		if joined := strings.Join(parseCmdline(data), "\x00"); joined != strings.TrimSuffix(string(data), "\x00") {
			t.Errorf("arguments were lost: %q", joined)
		}
		values := proc.ParseEnviron(data, []string{"A"})
		if delete(values, "A"); len(values) > 0 {
			t.Errorf("variables that nobody named were kept: %q", values)
		}
		sockets, _ := parseNetTCP(data, 1<<tcpListen)
		for _, socket := range sockets {
			if !socket.Listening || !socket.Local.IsValid() {
				t.Errorf("not a listener: %+v", socket)
			}
		}
		_, _ = parseStatus(data)
		_, _ = parseNetUnix(data)
		_, _ = parsePIDs(data)
	})
}
