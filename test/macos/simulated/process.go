package simulated

import (
	"cmp"
	"maps"
	"slices"
	"syscall"
	"time"
)

const highestPID = 99999

// Spec describes a new process. What is left out is inherited, but for the descriptors.
type Spec struct {
	Args, Env []string
	Directory string
	// UID is the real and effective user. EUID sets the latter apart, as a set-user-ID program has it.
	UID, EUID uint32
	// Restricted hides the environment from everyone, as System Integrity Protection does for /bin/sh.
	Restricted           bool
	NewGroup, NewSession bool
	// Files become descriptors 0, 1 and so on. A nil one is closed.
	Files []*File
}

// Process is a process of the simulated Mac. It does nothing by itself: the test acts for it.
type Process struct {
	PID int

	kernel         *Kernel
	parent         *Process
	group, session int
	uid, euid      uint32

	args, env  []string
	directory  string
	restricted bool
	forked     bool // it has not exec'd since its fork
	files      map[int]*File

	logicalWrites   uint64
	runnableThreads int32

	unique, parentUnique        uint64
	version, firstParentVersion int32
	started                     time.Time
	startedAwake                time.Duration

	user, system                       time.Duration
	childUser, childSystem, childAwake time.Duration
	resident, compressed               uint64

	ignored, caught          uint32
	stopped, exiting, zombie bool
	waitStatus               int
	tracedFrom               *Process // the parent before a debugger attached
}

// Spawn starts a child.
func (p *Process) Spawn(spec Spec) *Process {
	defer p.kernel.lock()()
	return p.kernel.spawn(p, spec)
}

// Fork starts a child that goes on running the same program, whatever the Args of the Spec are.
func (p *Process) Fork(spec Spec) *Process {
	defer p.kernel.lock()()
	spec.Args = p.args
	child := p.kernel.spawn(p, spec)
	child.forked = true
	return child
}

func (k *Kernel) spawn(parent *Process, spec Spec) *Process {
	for k.lastPID = (k.lastPID + 1) % (highestPID + 1); k.processes[k.lastPID] != nil; {
		k.lastPID = (k.lastPID + 1) % (highestPID + 1)
	}
	k.wall, k.awake = k.wall.Add(time.Millisecond), k.awake+time.Millisecond
	k.lastVersion++
	p := &Process{
		PID: k.lastPID, kernel: k, args: spec.Args, env: spec.Env, directory: "/", restricted: spec.Restricted,
		files: map[int]*File{}, unique: k.lastUnique, version: k.lastVersion, started: k.wall, startedAwake: k.awake,
		resident: 4 << 20,
	}
	k.lastUnique++
	if p.parent = parent; parent == nil {
		p.parent = p
	}
	parent = p.parent
	p.parentUnique, p.group, p.session, p.ignored = parent.unique, parent.group, parent.session, parent.ignored
	p.directory, p.uid = cmp.Or(spec.Directory, parent.directory), cmp.Or(spec.UID, parent.uid)
	p.euid = cmp.Or(spec.EUID, p.uid)
	k.folders = append(k.folders, p.directory)
	if !k.options.NoFirstParent {
		p.firstParentVersion = parent.version
	}
	if spec.Env == nil {
		p.env = parent.env
	}
	if spec.NewGroup || spec.NewSession {
		p.group = p.PID
	}
	if spec.NewSession {
		p.session = p.PID
	}
	for fd, file := range spec.Files {
		if file != nil {
			p.take(fd, file)
		}
	}
	k.processes[p.PID] = p
	return p
}

// Exec replaces the program. From macOS 13 that makes a new process structure, which takes the present parent for its
// original one.
func (p *Process) Exec(args ...string) {
	defer p.kernel.lock()()
	p.kernel.lastVersion++
	p.forked = false
	p.args, p.version, p.parentUnique, p.caught = args, p.kernel.lastVersion, p.parent.unique, 0
}

// Work uses the processor, a fifth of the time in the kernel. The clocks stay where they are.
func (p *Process) Work(cpu time.Duration) {
	defer p.kernel.lock()()
	p.user, p.system = p.user+cpu-cpu/5, p.system+cpu/5
}

// UseMemory sets the bytes that are in RAM, and those that the compressor holds.
func (p *Process) UseMemory(resident, compressed uint64) {
	defer p.kernel.lock()()
	p.resident, p.compressed = resident, compressed
}

// Stop does what SIGSTOP does.
func (p *Process) Stop() {
	defer p.kernel.lock()()
	p.stopped = true
}

// Attach makes p the target's debugger, and with that its parent.
func (p *Process) Attach(target *Process) {
	defer p.kernel.lock()()
	target.tracedFrom, target.parent = target.parent, p
}

// BeginExit takes the first step of an exit. Most calls no longer find the process, yet its descriptors are open.
func (p *Process) BeginExit() {
	defer p.kernel.lock()()
	p.exiting = true
}

// Exit closes the descriptors, hands the children to launchd and leaves a zombie. Only launchd collects one at once.
func (p *Process) Exit() {
	defer p.kernel.lock()()
	p.kernel.exit(p)
}

// ExitWith is Exit with an exit code other than zero.
func (p *Process) ExitWith(code int) {
	defer p.kernel.lock()()
	p.waitStatus = code << 8
	p.kernel.exit(p)
}

// DieOf is Exit by a signal that the caller did not send.
func (p *Process) DieOf(signal syscall.Signal) {
	defer p.kernel.lock()()
	p.waitStatus = int(signal)
	p.kernel.exit(p)
}

func (k *Kernel) exit(p *Process) {
	files := slices.Collect(maps.Values(p.files))
	p.exiting, p.zombie, p.stopped, p.files = true, true, false, nil
	for _, file := range files {
		k.release(file)
	}
	for _, child := range k.processes {
		if child.parent == p {
			if child.parent = k.Launchd; child.zombie {
				k.collect(child)
			}
		}
	}
	for _, q := range k.queues {
		q.noteExit(p)
	}
	if p.parent == k.Launchd {
		k.collect(p)
	}
}

// Collect is the parent's wait(2). It is false if the process is no zombie yet.
func (p *Process) Collect() bool {
	defer p.kernel.lock()()
	if p.zombie && p.kernel.processes[p.PID] == p {
		p.kernel.collect(p)
	}
	return p.zombie
}

func (k *Kernel) collect(p *Process) {
	p.parent.childUser += p.user + p.childUser
	p.parent.childSystem += p.system + p.childSystem
	p.parent.childAwake += k.awake - p.startedAwake + p.childAwake
	delete(k.processes, p.PID)
}

// Alive reports whether the process has yet to exit.
func (p *Process) Alive() bool {
	defer p.kernel.lock()()
	return !p.zombie
}

// Ignore sets the signal to SIG_IGN.
func (p *Process) Ignore(signal syscall.Signal) {
	defer p.kernel.lock()()
	p.ignored |= signalBit(signal)
}

// Catch installs a handler that does nothing.
func (p *Process) Catch(signal syscall.Signal) {
	defer p.kernel.lock()()
	p.caught |= signalBit(signal)
}

// sorted returns the processes as the kernel lists them: the newest first, and the zombies after the rest.
func (k *Kernel) sorted() []*Process {
	rank := map[bool]int{true: 1}
	return slices.SortedFunc(maps.Values(k.processes), func(a, b *Process) int {
		return cmp.Or(cmp.Compare(rank[a.zombie], rank[b.zombie]), cmp.Compare(b.unique, a.unique))
	})
}

// Starve makes a thread of the process wait for a CPU that it never gets.
func (p *Process) Starve() {
	defer p.kernel.lock()()
	p.runnableThreads++
}
