package harness

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Crowd makes processes by the thousand, out of /bin/sh and sleep. Each costs a millisecond, where a stand-in costs
// dozens. It needs [Isolated] tests, whose init collects the orphans.
type Crowd struct {
	world *World
	dir   string
	idle  []int // oldest first. Bare pids, since os.Process would hold a descriptor for each
	count int
}

// Each script waits to open the named pipe "hold", which leaves its streams alone. Its descriptors are:
// 4 the engine's listener, 5 and 6 the two ends of the plugins' output,
// 7 the monitor's listener, 8 the pipe on which each reports, 9 the providers' listener.
const (
	crowdPlugin = `>&6 2>&6 4<&- 5<&- 6>&-`
	crowdMember = `
trap 'echo >>"$CROWD/signals/$UPDATE-$$"; [ "$STUBBORN" ] || exit' TERM INT HUP
trap '' PIPE; echo $$ >&8; exec 8>&-
until true <"$CROWD/hold" || [ ! -p "$CROWD/hold" ]; do :; done
`
	crowdEngine = `
[ "$MONITOR" ] && sh "$CROWD/pulumi-language-nodejs" "$ENGINE" ` + crowdPlugin + ` 9<&- &
while [ $((PROVIDERS -= 1)) -ge 0 ]; do sh "$CROWD/pulumi-resource-aws" "$ENGINE" ` + crowdPlugin + ` 7<&- & done
exec 6>&- 7<&- 9<&-` + crowdMember
	crowdProgramPath = "@pulumi/pulumi/cmd/run/index.js"
	crowdHost        = `
"$CROWD/node" "$CROWD/` + crowdProgramPath + `" --monitor "$MONITOR" --engine "$1" --project shop --stack "$UPDATE" . 7<&- &` + crowdMember
)

// NewCrowd makes an empty crowd that ends with the test.
func (w *World) NewCrowd() *Crowd {
	w.t.Helper()
	if !Isolated() {
		w.t.Fatalf("a crowd needs a private PID namespace, and this user may not make one")
	}
	c := &Crowd{world: w, dir: w.Path("crowd")}
	w.makeDir(filepath.Join(c.dir, filepath.Dir(crowdProgramPath)))
	for name, script := range map[string]string{
		"up": crowdEngine, "pulumi-language-nodejs": crowdHost, "pulumi-resource-aws": crowdMember, crowdProgramPath: crowdMember,
	} {
		w.check(writeFile(filepath.Join(c.dir, name), []byte(script), 0o644))
	}
	w.makeDir(filepath.Join(c.dir, "signals"))
	w.check(os.Chmod(filepath.Join(c.dir, "signals"), w.sharedMode()|0o111))
	w.check(os.Symlink("/bin/sh", filepath.Join(c.dir, "node")))
	hold := filepath.Join(c.dir, "hold")
	w.check(unix.Mkfifo(hold, 0o600))
	w.check(os.Chmod(hold, 0o644))
	w.t.Cleanup(func() {
		c.Resize(0)
		release, err := os.OpenFile(hold, os.O_RDWR, 0)
		w.check(errors.Join(err, os.Remove(hold), release.Close()))
	})
	return c
}

// Resize starts or ends idle processes that match no rule, until there are so many. The oldest end first.
func (c *Crowd) Resize(size int) {
	sleep, err := exec.LookPath("sleep")
	for err == nil && len(c.idle) < size {
		var pid int
		if pid, err = syscall.ForkExec(sleep, []string{"sleep", "86400"}, &syscall.ProcAttr{Dir: "/"}); err == nil {
			c.idle = append(c.idle, pid)
		}
	}
	if err != nil {
		c.world.t.Errorf("starting sleep: %v", err)
	}
	for ; len(c.idle) > size; c.idle = c.idle[1:] {
		killChild(c.idle[0])
	}
}

func killChild(pid int) { signalAndCollect(pid, unix.SIGKILL) }

func signalAndCollect(pid int, signal unix.Signal) {
	_ = unix.Kill(pid, signal)
	for err := error(unix.EINTR); err == unix.EINTR; { //nolint:errorlint // a bare errno
		_, err = unix.Wait4(pid, nil, 0, nil)
	}
}

// ShellSpec describes an update made of shells.
type ShellSpec struct {
	// Program adds a language host, which listens on the monitor's address, and its Node program.
	Program bool
	// Providers share one listener.
	Providers int
	UID       uint32
	// Stubborn members record signals and go on.
	Stubborn bool
}

// ShellUpdate is a live update. Its members have pipes that the engine holds the far end of, and record signals.
type ShellUpdate struct {
	Engine  Shell
	Members []Shell
}

// Shell is one process of a [ShellUpdate].
type Shell struct {
	PID    int
	Start  uint64 // as in the history
	record string
}

// StartUpdate returns once every member is ready.
func (c *Crowd) StartUpdate(spec ShellSpec) *ShellUpdate {
	w := c.world
	w.t.Helper()
	c.count++
	name := "pr-" + strconv.Itoa(c.count)
	var passed []*os.File
	pipe := func() (reader, writer *os.File) {
		reader, writer, err := os.Pipe()
		w.check(err)
		return reader, writer
	}
	listen := func(address string) *os.File {
		listener, err := net.Listen("tcp", address)
		w.check(err)
		file, err := listener.(*net.TCPListener).File()
		w.check(err)
		w.check(listener.Close())
		return file
	}
	engine, monitor, members := UnusedAddress(), "", spec.Providers
	if spec.Program {
		monitor, members = UnusedAddress(), members+2
	}
	outputReader, outputWriter := pipe()
	reports, reportWriter := pipe()
	defer func() { _ = reports.Close() }()
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	w.check(err)
	monitorFile := null
	if spec.Program {
		monitorFile = listen(monitor)
	}
	passed = append(passed, listen(engine), outputReader, outputWriter, monitorFile, reportWriter, listen(AnyPort))

	attr := &syscall.ProcAttr{
		Dir: c.dir, Files: []uintptr{null.Fd(), null.Fd(), null.Fd(), null.Fd()}, Sys: &syscall.SysProcAttr{Setsid: true},
		Env: append(w.Environ(), "CROWD="+c.dir, "UPDATE="+name, "ENGINE="+engine, "MONITOR="+monitor, "PROVIDERS="+strconv.Itoa(spec.Providers)),
	}
	for _, file := range passed {
		attr.Files = append(attr.Files, file.Fd())
	}
	if spec.Stubborn {
		attr.Env = append(attr.Env, "STUBBORN=1")
	}
	if spec.UID != 0 {
		attr.Sys.Credential = &syscall.Credential{Uid: spec.UID, Gid: spec.UID}
	}
	pid, err := syscall.ForkExec("/bin/sh", []string{"pulumi", "up"}, attr)
	for _, file := range append(passed, null) {
		_ = file.Close()
	}
	w.check(err)

	u := &ShellUpdate{}
	for lines := bufio.NewScanner(reports); lines.Scan(); {
		shell := Shell{record: filepath.Join(c.dir, "signals", name+"-"+lines.Text())}
		shell.PID, err = strconv.Atoi(lines.Text())
		w.check(err)
		if shell.Start, _ = startOf(shell.PID); shell.PID == pid {
			u.Engine = shell
		} else {
			u.Members = append(u.Members, shell)
		}
	}
	if u.Engine.PID == 0 || len(u.Members) != members {
		w.t.Fatalf("only this much of an update started: %+v", u)
	}
	return u
}

// Crash kills the engine, and returns what that leaves.
func (u *ShellUpdate) Crash() []Shell {
	killChild(u.Engine.PID)
	return u.Members
}

// End ends the whole update, and leaves nothing. Its engine exits by itself, so that is no crash.
func (u *ShellUpdate) End() {
	for _, member := range u.Members {
		_ = unix.Kill(member.PID, unix.SIGKILL)
	}
	signalAndCollect(u.Engine.PID, unix.SIGTERM)
}

func startOf(pid int) (start uint64, alive bool) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, false
	}
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	start, err = strconv.ParseUint(fields[19], 10, 64)
	return start, err == nil && fields[0] != "Z" && fields[0] != "X"
}

// Alive reports whether it still runs.
func (s Shell) Alive() bool {
	start, alive := startOf(s.PID)
	return alive && start == s.Start
}

// WaitGone waits until all have exited.
func (c *Crowd) WaitGone(shells []Shell) {
	c.world.t.Helper()
	for _, shell := range shells {
		c.world.Eventually(fmt.Sprintf("%+v to end", shell), func() bool { return !shell.Alive() })
	}
}

// Signals counts the SIGTERMs, SIGINTs and SIGHUPs that it has recorded.
func (s Shell) Signals() int {
	recorded, _ := os.ReadFile(s.record) // made by the first
	return len(recorded)
}

// CPU reads the clock of a whole process, which is exact where /proc counts in 10 ms ticks. It is zero once it has gone.
func (p *Process) CPU() time.Duration {
	const schedulerClock = 2 // as clock_getcpuclockid(3) builds it
	var used unix.Timespec
	_ = unix.ClockGettime(int32(^p.PID<<3|schedulerClock), &used)
	return time.Duration(used.Nano())
}

// Starve leaves the process about the given share of a core, by stopping and continuing it, until relieve is called.
func (p *Process) Starve(share float64) (relieve func()) {
	const slice, longestStop = 2 * time.Millisecond, time.Second
	done, relieved := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(relieved)
		for used := p.CPU(); p.Alive(); {
			time.Sleep(slice)
			_ = unix.Kill(p.PID, unix.SIGSTOP)
			time.Sleep(slice) // the clock is brought up to date as it stops
			before := used
			used = p.CPU()
			select {
			case <-done:
				_ = unix.Kill(p.PID, unix.SIGCONT)
				return
			case <-time.After(min(time.Duration(float64(used-before)/share), longestStop)):
				_ = unix.Kill(p.PID, unix.SIGCONT)
			}
		}
	}()
	return func() {
		close(done)
		<-relieved
	}
}
