// Package contract holds a system's reader and its way of signalling to what the judge takes for granted.
//
// The same checks run against Linux, against the simulated macOS kernel, and with `reaperd doctor --kernel` against
// whatever kernel the user has. They look only at processes that they start, so a result holds nothing of the user's.
package contract

import (
	"cmp"
	"fmt"
	"time"

	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/scan"
)

// Stage makes what the checks look for, on the system that the scanner reads. It uses no reader.
// After a failure its methods do nothing, and Clear tells the cause.
type Stage interface {
	// Start runs a child in a session of its own, in Folder. Its stdin and stdout are pipes, its stderr is the null
	// device, and the files are its descriptors from 3 up. Its arguments end with args, and its variables include env.
	Start(args, env []string, files ...File) Child
	// Folder has capitals in its last name.
	Folder() string
	// Resolve spells a path as the configuration's paths are spelt.
	Resolve(path string) string

	Pipe() (read, write File)
	SocketPair() (one, other File)
	// Terminal returns a terminal, and the window whose closing hangs it up.
	Terminal() (terminal, window File)
	// Create makes a regular file in Folder.
	Create(name string) File
	// Connect listens on "tcp", at loopback, or on "unix", and makes one connection to there.
	Connect(network string) Connection

	// Clear ends the children and closes the files.
	Clear() error
}

// File is held by the caller until it is closed.
type File interface{ Close() error }

// Connection is a listener with both ends of one connection.
type Connection struct {
	Address                  string
	Listener, Client, Server File
	// Send carries some data from the client to the server.
	Send func()
}

// Child does what it is told, and otherwise waits.
type Child interface {
	PID() int
	// Do returns when the step is done.
	Do(step Step)
	// Collect waits for a child that has ended.
	Collect()
}

// Step is an order to a child.
type Step string

// What a child can do.
const (
	IgnoreHangup Step = "ignore-hangup"
	// Exec runs the same program with one more argument, the name of the step.
	Exec Step = "exec"
	// Work uses WorkTime of CPU, and runs a child to its end.
	Work Step = "work"
	// Write adds a line to the first of its files.
	Write Step = "write"
	// Abandon starts a child and exits. Its Child then stands for that orphan.
	Abandon Step = "abandon"
)

// WorkTime is several ticks of any kernel's accounting.
const WorkTime = 100 * time.Millisecond

const patience = 20 * time.Second

// Result is the outcome of one check.
type Result struct {
	Name string
	// Promise says what holds if Err is nil.
	Promise string
	Err     error
}

// Run makes every check. It signals only children that the stage has started and not yet collected.
func Run(stage Stage, scanner *scan.Scanner) []Result {
	var results []Result
	for _, check := range checks {
		t := &trial{Stage: stage, scanner: scanner, promise: check.promise}
		check.run(t)
		results = append(results, Result{check.name, t.promise, cmp.Or(stage.Clear(), t.err)})
	}
	return results
}

// trial is one check under way. It keeps the first failure, so that a check reads as a list of what must hold.
type trial struct {
	Stage
	scanner *scan.Scanner
	promise string
	err     error
}

func (t *trial) expect(holds bool, format string, args ...any) {
	if !holds && t.err == nil {
		t.err = fmt.Errorf(format, args...)
	}
}

func (t *trial) await(what string, holds func() bool) {
	for deadline := time.Now().Add(patience); t.err == nil && !holds(); time.Sleep(5 * time.Millisecond) {
		t.expect(time.Now().Before(deadline), "never saw %s", what)
	}
}

// read asks a fresh snapshot.
func read[T any](t *trial, ask func(*scan.Snapshot) (T, error)) (value T) {
	snapshot, err := t.scanner.Rescan()
	if err == nil {
		value, err = ask(snapshot)
	}
	t.err = cmp.Or(t.err, err)
	return value
}

// of reads a fact that takes nothing but the pid.
func of[T any](t *trial, pid int, fact func(*scan.Snapshot, int) (T, error)) T {
	return read(t, func(s *scan.Snapshot) (T, error) { return fact(s, pid) })
}

func (t *trial) process(pid int) scan.Process { return of(t, pid, (*scan.Snapshot).Process) }

func (t *trial) self() int {
	return read(t, func(s *scan.Snapshot) (int, error) { return s.Self(), nil })
}

func (t *trial) close(files ...File) {
	for _, file := range files {
		t.err = cmp.Or(t.err, file.Close())
	}
}

// send refuses any process but the child, whatever the reader has made of it.
func (t *trial) send(child Child, id scan.ID) error {
	sender, err := kill.New(t.scanner)
	t.err = cmp.Or(t.err, err)
	if t.expect(id.PID == child.PID(), "read pid %d for %d", id.PID, child.PID()); t.err != nil {
		return t.err
	}
	return sender.Send(id, kill.Term)
}

var checks = []struct {
	name, promise string
	run           func(*trial)
}{
	{"self-test", "it finds its own process, listener and pipe", func(t *trial) { t.err = kill.SelfTest(t.scanner) }},
	{"table", "a child has its parent, group, session, user and place in the order", checkTable},
	{"discovery", "a scan finds a process that started after the previous one", checkDiscovery},
	{"arguments", "arguments are whole, and only named variables are read", checkArguments},
	{"directory", "a working directory is spelt as a configured path is", checkDirectory},
	{"exec", "a process keeps its identity when it runs another program", checkExec},
	{"nohup", "a process that ignores SIGHUP shows it", checkHangup},
	{"usage", "age, CPU, memory and the work of children are counted", checkUsage},
	{"adoption", "an orphan has a new parent", checkAdoption},
	{"pipe", "a pipe leads to its holder, and is lost when that closes it", func(t *trial) { checkChannel(t, t.Pipe) }},
	{"socket pair", "so does a socket pair", func(t *trial) { checkChannel(t, t.SocketPair) }},
	{"files", "a file and the null device have no peer, and an open file is found", checkFiles},
	{"writes", "a write to a file is counted, and one to a pipe is not", checkWrites},
	{"terminal", "a terminal shows when its window has closed", checkTerminal},
	{"tcp", "a listener leads to its holder, and its port is closed after it", checkTCP},
	{"traffic", "data on a connection is counted", checkTraffic},
	{"unix", "a Unix connection names its listener and its peer", checkUnix},
	{"signal", "a signal reaches its process, and none that only has the pid", checkSignal},
	{"exit", "an exit is announced, and leaves a zombie until it is collected", checkExit},
}
