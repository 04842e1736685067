package macos_test

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"reflect"
	"syscall"
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/scan/proc"
	"github.com/reaperd/reaperd/test/macos/simulated"
)

func TestEveryFactIsReadExactly(t *testing.T) {
	if err := readEveryFact(options{}); err != nil {
		t.Error(err)
	}
}

// An offset that is wrong in the reader is the same as a member that is misplaced in the kernel.
func TestNoOffsetCanChangeUnnoticed(t *testing.T) {
	fields := simulated.Fields()
	if len(fields) < 50 {
		t.Fatalf("only %d members are named", len(fields))
	}
	for _, field := range fields {
		if readEveryFact(options{Misplace: field}) == nil {
			t.Errorf("nothing notices when %s moves", field)
		}
	}
}

// readEveryFact sets up one process in which no two facts have the same value, and reads them all.
func readEveryFact(o options) error {
	m := boot(o)
	system := proc.Installed(m.scanner)
	var failures []error
	same := func(what string, got, want any) {
		if !reflect.DeepEqual(got, want) {
			failures = append(failures, fmt.Errorf("%s:\n got %+v\nwant %+v", what, got, want))
		}
	}
	note := func(value any, err error) any {
		failures = append(failures, err)
		return value
	}

	lostPipe, closedPipe := m.Pipe()
	lostPair, closedPair := m.SocketPair()
	pipe, farPipe := m.Pipe()
	unixListener := m.ListenUnix("/var/run/mDNSResponder")
	client, accepted := unixListener.Accept()
	out := m.ConnectOut("198.51.100.9:443")
	out.Transfer(1000, 234)
	log := m.Open("/tmp/out.log")
	log.Write(70)
	shell := m.Launchd.Spawn(spec{Args: []string{"-zsh"}, NewSession: true, UID: me})
	job := shell.Spawn(spec{Args: []string{"make"}, NewGroup: true, Files: files{farPipe, closedPipe, closedPair}})
	p := job.Spawn(spec{
		Args: []string{"/opt/bin/a-name-of-more-than-16-bytes", "x"}, Directory: "/Users/me/Code", EUID: neighbour,
		Files: files{
			m.Open(os.DevNull), lostPipe, lostPair, pipe, log, m.Terminal(),
			m.Listen("[::]:8080"), out, unixListener, accepted, client, m.OpenToRead("/tmp/in.sql", 5),
		},
	})
	started, _ := m.Clocks()
	job.Close(closedPipe)
	job.Close(closedPair)
	p.Ignore(syscall.SIGHUP)
	p.Work(5 * time.Second)
	p.Save(4096)
	p.UseMemory(3<<20, 40<<20)
	brief := p.Spawn(spec{Args: []string{"cc"}})
	brief.Work(time.Second)
	m.Pass(time.Minute - time.Millisecond)
	brief.Exit()
	brief.Collect()
	m.MoveWallClock(time.Hour)
	p.Stop()

	same("the row", note(system.Stat(p.PID)), proc.Process{
		ID: proc.ID{PID: p.PID, Start: uint64(started.UnixMicro())}, PPID: job.PID, Group: job.PID, Session: shell.PID,
		UID: me, EUID: neighbour, Name: "a-name-of-more-t", State: proc.Stopped, Age: time.Hour + time.Minute, Awake: time.Minute,
		CPU: 5 * time.Second, ChildWork: 24_000 * (1000 + 59_999), RSS: 43 << 20, Image: 70006, Serial: 1<<32 + 3,
		IgnoresHangup: true, OriginalParent: true,
	})
	same("launchd's job", note(system.Stat(shell.PID)).(proc.Process).OriginalParent, true)
	same("the directory", note(system.Directory(p.PID)), "/Users/me/Code")
	same("the spelling", m.resolve("/users/ME/code"), "/Users/me/Code")

	ends, _ := system.Ends(p.PID)
	far, _ := system.Ends(job.PID)
	if len(ends) != 8 || len(far) != 1 {
		return fmt.Errorf("read the ends %v and %v", ends, far)
	}
	for fd, want := range []proc.Stream{
		{}, {Kind: proc.Channel, Lost: true, End: ends[0]}, {Kind: proc.Channel, Lost: true, End: ends[1]},
		{Kind: proc.Channel, Far: far[0], End: ends[2]}, {}, {Kind: proc.Device},
	} {
		same(fmt.Sprint("descriptor ", fd), note(system.Stream(p.PID, fd)), want)
	}
	const resolver = "/var/run/mDNSResponder"
	same("the sockets", note(system.Sockets(p.PID)), []proc.Socket{
		{End: ends[3], Listening: true, Local: netip.MustParseAddrPort("[::]:8080")},
		{End: ends[4], Local: out.Address(), Remote: netip.MustParseAddrPort("198.51.100.9:443")},
		{End: ends[5], Unix: true, Listening: true, Name: resolver},
		{End: ends[6], Unix: true, Name: resolver, Peer: ends[7]},
		{End: ends[7], Unix: true, PeerName: resolver, Peer: ends[6]},
	})
	same("the traffic", note(m.snapshot().Traffic(p.PID)), map[proc.End]uint64{ends[4]: 1234 + 1}) // with the SYN
	fifo, _ := m.NamedPipe(900)
	p.Hold(fifo, m.ConnectUDP("198.51.100.9:69"))
	same("the file use", note(system.FileUse(p.PID)), proc.FileUse{
		Written: 4096 + 70, Progress: 70 + 5,
		Pipes: []proc.Pipe{{End: ends[0]}, {End: ends[2], Far: far[0]}, proc.NamedPipe(900, false)},
	})
	same("a process that sleeps", note(system.Busy(p.PID)), false)
	p.Starve()
	same("a process that waits for a CPU", note(system.Busy(p.PID)), true)
	same("the UDP peers", note(system.DatagramPeers(p.PID)), []netip.AddrPort{netip.MustParseAddrPort("198.51.100.9:69")})
	same("the open file", note(m.snapshot().HoldsFile(p.PID, "/tmp/out.log")), true)

	shell.Attach(p)
	same("the debugger", note(system.Credentials(p.PID)), proc.Credentials{UID: me, EUID: neighbour, Traced: true})
	same("no debugger", note(system.Credentials(1)), proc.Credentials{Init: true})
	same("the program", note(m.snapshot().Program(p.PID)), proc.Program{Path: "/opt/bin/a-name-of-more-than-16-bytes"})
	const sigusr1 = 30 // on macOS
	p.Catch(sigusr1)
	p.Ignore(syscall.SIGPIPE)
	program := note(m.snapshot().Program(p.PID)).(proc.Program)
	same("its signals", program.CatchesUSR1 && program.IgnoresPipe, true)
	p.Catch(syscall.SIGTERM)
	if sender, err := kill.New(m.scanner); note(nil, err) == nil && err == nil {
		note(nil, sender.Send(proc.ID{PID: p.PID, Start: uint64(started.UnixMicro())}, kill.Term))
	}
	same("the signals", m.Signals(), []simulated.Signal{
		{PID: p.PID, Number: syscall.SIGTERM, ByToken: true}, {PID: p.PID, Number: syscall.SIGCONT, ByToken: true},
	})
	return errors.Join(failures...)
}
