package harness

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// AnyPort lets the kernel choose a loopback port.
const AnyPort = "127.0.0.1:0"

// AwaitNextTick returns once a new process would count as younger than every one so far. Linux keeps start times in
// ticks of 10 ms.
func AwaitNextTick() { time.Sleep(20 * time.Millisecond) }

// Process is a stand-in, or a real program that the test tracks. Only a stand-in obeys commands and records signals.
// One goroutine at a time may use it.
type Process struct {
	PID int

	world *World
	name  string
	start int64
	// seenAt is when the test first knew of it.
	seenAt time.Time

	files    controlFiles // empty unless it is a stand-in
	commands *os.File
	replies  int      // how many were read
	sent     []string // the signals that the test itself sent
	fork     *Process
}

// row is a process as the kernel lists it.
type row struct {
	ppid            int
	start           int64
	stopped, zombie bool
}

// Start starts a stand-in as a child of the test.
func (w *World) Start(spec Spec) *Process {
	w.t.Helper()
	if spec.Dir == "" {
		spec.Dir = w.Dir
	}
	p := w.prepare(spec)
	child, far, err := spawn(p.files, w.Environ())
	w.check(err)
	w.keep(far...)
	go func() { _, _ = child.Wait() }()
	p.await()
	return p
}

// Start starts a stand-in as a child of this one.
func (p *Process) Start(spec Spec) *Process {
	p.world.t.Helper()
	child := p.world.prepare(spec)
	p.command(commandStart, string(child.files))
	child.await()
	return child
}

// Exec replaces the stand-in with another under the same pid. Its sockets and the far ends that it held close.
func (p *Process) Exec(argv ...string) *Process {
	p.world.t.Helper()
	next := p.world.prepare(Spec{Argv: argv})
	p.send(commandExec, string(next.files))
	next.await()
	return next
}

// prepare makes the files of a stand-in that is yet to start.
func (w *World) prepare(spec Spec) *Process {
	w.t.Helper()
	if len(spec.Argv) == 0 {
		w.t.Fatalf("a stand-in needs Argv")
	}
	dir, err := os.MkdirTemp(w.control, "")
	w.check(err)
	p := &Process{world: w, name: filepath.Base(spec.Argv[0]), files: controlFiles(dir), seenAt: time.Now()}
	planned := plan{Spec: spec, Binary: standInBinary()}
	if spec.ForkOnTerm != nil {
		p.fork = w.prepare(*spec.ForkOnTerm)
		planned.Fork = p.fork.files
	}
	if spec.Dir != "" {
		w.makeDir(spec.Dir)
	}
	w.makeDir(dir)
	w.makeDir(filepath.Join(dir, "bin"))
	// The link gives the process its name. On macOS only a hard link does, and that cannot cross file systems.
	if link := p.files.named(spec.Argv[0]); os.Link(standInBinary(), link) != nil {
		w.check(os.Symlink(standInBinary(), link))
	}
	if spec.Wrapper != nil {
		w.makeDir(filepath.Dir(p.files.script(spec.Wrapper[0])))
		// The last line keeps the shell from replacing itself with its child.
		script := "#!/bin/sh\n'" + strings.ReplaceAll(standInBinary(), "'", `'\''`) + "'\nexit $?\n"
		w.check(writeFile(p.files.script(spec.Wrapper[0]), []byte(script), 0o755))
	}
	var encoded bytes.Buffer
	w.check(gob.NewEncoder(&encoded).Encode(planned))
	w.check(writeFile(p.files.plan(), encoded.Bytes(), 0o644))
	for _, path := range []string{p.files.replies(), p.files.signals(), p.files.forked(), p.files.output()} {
		w.check(writeFile(path, nil, w.sharedMode()))
	}
	w.check(unix.Mkfifo(p.files.commands(), 0o600))
	w.check(os.Chmod(p.files.commands(), w.sharedMode()))
	p.commands, err = os.OpenFile(p.files.commands(), os.O_RDWR, 0)
	w.check(err)
	lifeline, err := os.Open(p.files.plan())
	w.check(err)
	w.check(unix.Flock(int(lifeline.Fd()), unix.LOCK_EX))
	w.keep(p.commands, lifeline)
	return p
}

// await waits until the stand-in is ready, and learns its pid.
func (p *Process) await() {
	w := p.world
	w.t.Helper()
	p.nextReply()
	file, err := os.Open(p.files.replies())
	w.check(err)
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	w.check(unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock))
	w.check(file.Close())
	if lock.Type == unix.F_UNLCK {
		w.t.Fatalf("%s exited as it started; it recorded %v", p.name, p.Signals())
	}
	w.track(p, int(lock.Pid))
}

func (p *Process) send(command, argument string) {
	p.world.t.Helper()
	if p.files == "" {
		p.world.t.Fatalf("%v is not a stand-in", p)
	}
	_, err := fmt.Fprintln(p.commands, command, argument)
	p.world.check(err)
}

func (p *Process) command(command, argument string) string {
	p.world.t.Helper()
	p.send(command, argument)
	return p.nextReply()
}

func (p *Process) nextReply() string {
	p.world.t.Helper()
	var replies []string
	p.world.Eventually(fmt.Sprintf("%v to answer", p), func() bool {
		gone := p.PID != 0 && !p.Alive()
		replies = p.world.lines(p.files.replies())
		if gone && len(replies) <= p.replies {
			p.world.t.Fatalf("%v is gone; it recorded %v", p, p.Signals())
		}
		return len(replies) > p.replies
	})
	answer, ok := strings.CutPrefix(replies[p.replies], replyOK)
	if !ok {
		p.world.t.Fatalf("%v: %s", p, answer)
	}
	p.replies++
	return answer
}

func (p *Process) String() string { return fmt.Sprintf("%s (%d)", p.name, p.PID) }

// Arg is the pid as a command-line argument.
func (p *Process) Arg() string { return strconv.Itoa(p.PID) }

// Listen accepts connections on a TCP address or the path of a Unix socket, and returns the address in use.
// "0.0.0.0:0" is IPv4 only and "[::]:0" is dual-stack.
func (p *Process) Listen(address string) string {
	p.world.t.Helper()
	return p.command(commandListen, address)
}

// ListenWithFullBacklog returns a loopback address on which it listens and no connection gets through.
func (p *Process) ListenWithFullBacklog() string {
	p.world.t.Helper()
	return p.command(commandClog, "")
}

// Connect holds a connection to a TCP address or a Unix socket until either side closes it.
func (p *Process) Connect(address string) {
	p.world.t.Helper()
	p.command(commandConnect, address)
}

// Spin starts or stops using CPU.
func (p *Process) Spin(on bool) {
	p.world.t.Helper()
	p.command(commandSpin, strconv.FormatBool(on))
}

// Churn makes it start five short-lived children a second from now on.
func (p *Process) Churn() {
	p.world.t.Helper()
	p.command(commandChurn, "")
}

// Forked waits for the child of [Spec.ForkOnTerm], which may have ended already and is not to be given commands.
func (p *Process) Forked() *Process {
	w := p.world
	w.t.Helper()
	w.Eventually(fmt.Sprintf("%v to fork", p), func() bool { return len(w.lines(p.files.forked())) > 0 })
	pid, err := strconv.Atoi(w.lines(p.files.forked())[0])
	w.check(err)
	w.track(p.fork, pid)
	return p.fork
}

func (p *Process) row() (row, bool) {
	r, ok := lookUp(p.PID)
	return r, ok && r.start == p.start
}

// Alive reports whether it still runs. A zombie does not.
func (p *Process) Alive() bool {
	r, ok := p.row()
	return ok && !r.zombie
}

// Zombie reports whether it has exited and was not collected.
func (p *Process) Zombie() bool {
	r, ok := p.row()
	return ok && r.zombie
}

// PPID is the pid of its parent now, or zero once it has gone.
func (p *Process) PPID() int {
	if r, ok := p.row(); ok {
		return r.ppid
	}
	return 0
}

// Parent tracks the wrapper or the launcher that started it.
func (p *Process) Parent() *Process {
	p.world.t.Helper()
	if ppid := p.PPID(); ppid > 1 && ppid != os.Getpid() {
		return p.world.Track(ppid, "the parent of "+p.name)
	}
	p.world.t.Fatalf("%v has no parent that the test started", p)
	return nil
}

// Descendants tracks and returns everything below it, parents first.
func (p *Process) Descendants() []*Process {
	p.world.t.Helper()
	var found []*Process
	for _, pid := range p.world.below([]*Process{p}) {
		found = append(found, p.world.Track(pid, "a descendant of "+p.name))
	}
	return found
}

// Signal sends a signal, unless the process has gone.
func (p *Process) Signal(signal syscall.Signal) {
	if p.Alive() {
		p.sent = append(p.sent, unix.SignalName(signal))
		_ = unix.Kill(p.PID, signal)
	}
}

// Kill sends SIGKILL and waits until it has gone.
func (p *Process) Kill() {
	p.world.t.Helper()
	p.Signal(unix.SIGKILL)
	p.WaitGone()
}

// KillWith kills it and the other. It is stopped first, so that neither can clean up after the other.
func (p *Process) KillWith(other *Process) {
	p.world.t.Helper()
	p.Stop()
	other.Kill()
	p.Kill()
}

// Stop sends SIGSTOP and waits until it has stopped. Stop a process after orphaning it:
// the kernel sends SIGHUP to a group that loses its parent while a member is stopped.
func (p *Process) Stop() {
	p.world.t.Helper()
	p.Signal(unix.SIGSTOP)
	p.world.Eventually(fmt.Sprintf("%v to stop", p), func() bool {
		r, _ := p.row()
		return r.stopped
	})
}

// WaitGone waits until it has exited.
func (p *Process) WaitGone() {
	p.world.t.Helper()
	p.world.Eventually(fmt.Sprintf("%v to end", p), func() bool { return !p.Alive() })
}

// Signals returns the names of the signals that it has recorded so far, such as "SIGTERM", less those that the test
// sent. SIGKILL and SIGSTOP cannot be recorded.
func (p *Process) Signals() []string {
	if p.files == "" {
		return nil
	}
	recorded := p.world.lines(p.files.signals())
	for _, own := range p.sent {
		if i := slices.Index(recorded, own); i >= 0 {
			recorded = slices.Delete(recorded, i, i+1)
		}
	}
	return recorded
}

// AssertSignals fails the test unless it recorded exactly these signals. A live stand-in first takes those that are
// under way; a stopped one is continued for that.
func (p *Process) AssertSignals(want ...string) {
	p.world.t.Helper()
	if r, _ := p.row(); p.Alive() && p.files != "" {
		if r.stopped {
			p.Signal(unix.SIGCONT)
		}
		p.command(commandFlush, "")
	}
	if got := p.Signals(); !slices.Equal(got, want) {
		p.world.t.Errorf("%v got the signals %v, want %v", p, got, want)
	}
}

// AssertUntouched fails the test unless it is alive and got no signal.
func (p *Process) AssertUntouched() {
	p.world.t.Helper()
	p.AssertSignals()
	if !p.Alive() {
		p.world.t.Errorf("%v has ended", p)
	}
}
