// Package contract checks that an operating system's reader, and its way of signalling, behave as the policy assumes.
//
// The same checks run against Linux, against the simulated macOS kernel, and with `reaperd doctor --kernel` against
// whatever kernel the user has. They look only at processes that they start, so a result reveals nothing about the
// user's own.
package contract

import (
	"fmt"
	"time"

	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Stage creates the processes, files and sockets that the checks look for, on the system that the scanner reads. It
// does so without the reader that is being checked. After a failure its methods do nothing, and Clear returns the
// cause.
type Stage interface {
	// Start runs a child in a session of its own, in Folder. Its stdin and stdout are pipes, its stderr is the null
	// device, and the files are its descriptors from 3 up. Its arguments end with args, and its variables include env.
	Start(args, env []string, files ...File) Child
	// Folder is the children's working directory. Its last element has capital letters, to check how case is handled.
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

// Child is a process that carries out the steps it is given, and otherwise waits.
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

// WorkTime is the CPU time that the step Work uses. It is long enough for any kernel's accounting to show it.
const WorkTime = 100 * time.Millisecond

// waitLimit is how long a check waits for something that should happen at once.
const waitLimit = 20 * time.Second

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
		err := stage.Clear()
		if err == nil {
			// A failure of the stage comes first, since it also makes the check fail.
			err = t.err
		}
		results = append(results, Result{Name: check.name, Promise: t.promise, Err: err})
	}
	return results
}

// trial is one check in progress. It keeps only the first failure, so a check can be a plain list of what must hold.
type trial struct {
	Stage
	scanner *scan.Scanner
	promise string
	err     error
}

// recordError fails the check if err is not nil, unless it has failed already.
func (t *trial) recordError(err error) {
	if t.err == nil {
		t.err = err
	}
}

func (t *trial) expect(holds bool, format string, args ...any) {
	if !holds && t.err == nil {
		t.err = fmt.Errorf(format, args...)
	}
}

func (t *trial) await(what string, holds func() bool) {
	for deadline := time.Now().Add(waitLimit); t.err == nil && !holds(); time.Sleep(5 * time.Millisecond) {
		t.expect(time.Now().Before(deadline), "never saw %s", what)
	}
}

// read takes a fresh snapshot and asks it one question. An error fails the check.
func read[T any](t *trial, ask func(*scan.Snapshot) (T, error)) (value T) {
	snapshot, err := t.scanner.Rescan()
	if err == nil {
		value, err = ask(snapshot)
	}
	t.recordError(err)
	return value
}

// readFact reads one fact about a process from a fresh snapshot.
func readFact[T any](t *trial, pid int, fact func(*scan.Snapshot, int) (T, error)) T {
	return read(t, func(s *scan.Snapshot) (T, error) { return fact(s, pid) })
}

func (t *trial) process(pid int) proc.Process { return readFact(t, pid, (*scan.Snapshot).Process) }

func (t *trial) self() int {
	return read(t, func(s *scan.Snapshot) (int, error) { return s.Self(), nil })
}

func (t *trial) close(files ...File) {
	for _, file := range files {
		t.recordError(file.Close())
	}
}

// send sends SIGTERM to the ID. It refuses any pid but the child's, in case a faulty reader produced the ID.
func (t *trial) send(child Child, id proc.ID) error {
	sender, err := kill.New(t.scanner)
	t.recordError(err)
	t.expect(id.PID == child.PID(), "read pid %d for %d", id.PID, child.PID())
	if t.err != nil {
		return t.err
	}
	return sender.Send(id, kill.Term)
}

var checks = []struct {
	name, promise string
	run           func(*trial)
}{
	{name: "self-test", promise: "it finds its own process, listener and pipe", run: func(t *trial) { t.err = kill.SelfTest(t.scanner) }},
	{name: "table", promise: "a child has its parent, group, session, user and place in the order", run: checkTable},
	{name: "discovery", promise: "a scan finds a process that started after the previous one", run: checkDiscovery},
	{name: "arguments", promise: "arguments are whole, and only named variables are read", run: checkArguments},
	{name: "directory", promise: "a working directory is spelt as a configured path is", run: checkDirectory},
	{name: "exec", promise: "a process keeps its identity when it runs another program", run: checkExec},
	{name: "nohup", promise: "a process that ignores SIGHUP shows it", run: checkHangup},
	{name: "usage", promise: "age, CPU, memory and the work of children are counted", run: checkUsage},
	{name: "adoption", promise: "an orphan has a new parent", run: checkAdoption},
	{name: "pipe", promise: "a pipe leads to its holder, and is lost when that closes it", run: func(t *trial) { checkChannel(t, t.Pipe) }},
	{name: "socket pair", promise: "so does a socket pair", run: func(t *trial) { checkChannel(t, t.SocketPair) }},
	{name: "files", promise: "a file and the null device have no peer, and an open file is found", run: checkFiles},
	{name: "writes", promise: "a write to a file is counted, and one to a pipe is not", run: checkWrites},
	{name: "terminal", promise: "a terminal shows when its window has closed", run: checkTerminal},
	{name: "tcp", promise: "a listener leads to its holder, and its port is closed after it", run: checkTCP},
	{name: "traffic", promise: "data on a connection is counted", run: checkTraffic},
	{name: "unix", promise: "a Unix connection names its listener and its peer", run: checkUnix},
	{name: "signal", promise: "a signal reaches its process, and none that only has the pid", run: checkSignal},
	{name: "exit", promise: "an exit is announced, and leaves a zombie until it is collected", run: checkExit},
}
