package simulated

import (
	"syscall"

	"github.com/reaperd/reaperd/pkg/scan/xnu"
)

// Signals and errors go by the host's numbers, since the code under test is compiled with those.

func signalBit(signal syscall.Signal) uint32 { return 1 << (signal - 1) }

// Kill is kill(2). Nothing may ever ask it for a process group, so that panics.
func (k *Kernel) Kill(pid int, signal syscall.Signal) error {
	defer k.lock()()
	if pid <= 0 {
		panic("a signal to a whole group of processes")
	}
	p := k.processes[pid]
	if p == nil {
		return syscall.ESRCH
	}
	if p.exiting { // POSIX has it succeed
		return nil
	}
	return k.deliver(p, Signal{pid, signal, false})
}

func (k *Kernel) signalByToken(signal syscall.Signal, buffer []byte) error {
	token, whole := decode[auditToken](k, buffer)
	if k.options.NoAuditTokens || signal == 0 || !whole {
		return syscall.EINVAL
	}
	p, err := k.running(int(token.PID))
	if err != nil || p.version != token.Version {
		return syscall.ESRCH
	}
	return k.deliver(p, Signal{p.PID, signal, true})
}

func (k *Kernel) maySignal(p *Process) bool {
	self := k.options.UID
	return self == 0 || self == p.uid || self == p.euid
}

func (k *Kernel) deliver(p *Process, signal Signal) error {
	if !k.maySignal(p) {
		return syscall.EPERM
	}
	if p != k.Self {
		k.signals = append(k.signals, signal)
	}
	switch handled := (p.ignored|p.caught)&signalBit(signal.Number) != 0; {
	case signal.Number == syscall.SIGCONT:
		p.stopped = false
	case signal.Number == syscall.SIGKILL, !handled && signal.Number != syscall.SIGURG:
		p.waitStatus = int(signal.Number)
		k.exit(p)
	}
	return nil
}

// queue is a kqueue that holds only NOTE_EXIT filters.
type queue struct {
	kernel  *Kernel
	watched map[*Process]bool
	exits   chan int
}

// NewExitQueue implements xnu.Kernel.
func (k *Kernel) NewExitQueue() (xnu.ExitQueue, error) {
	defer k.lock()()
	q := &queue{kernel: k, watched: map[*Process]bool{}, exits: make(chan int, highestPID)}
	k.queues = append(k.queues, q)
	return q, nil
}

func (q *queue) Add(pid int) error {
	defer q.kernel.lock()()
	p, err := q.kernel.running(pid)
	if err == nil {
		q.watched[p] = true
	}
	return err
}

func (q *queue) noteExit(p *Process) {
	if q.watched[p] {
		delete(q.watched, p)
		q.exits <- p.PID
	}
}

func (q *queue) Wait() (int, error) { return <-q.exits, nil }

// statusQueue is a kqueue with one NOTE_EXITSTATUS filter, which fires once.
type statusQueue struct {
	process *Process
	fired   bool
}

// NewStatusQueue implements xnu.Kernel.
func (k *Kernel) NewStatusQueue(pid int) (xnu.StatusQueue, error) {
	defer k.lock()()
	p, err := k.running(pid)
	if err != nil {
		return nil, err
	}
	if !k.maySignal(p) {
		return nil, syscall.EACCES
	}
	return &statusQueue{process: p}, nil
}

func (q *statusQueue) Poll() (int, bool) {
	defer q.process.kernel.lock()()
	if q.fired || !q.process.zombie {
		return 0, false
	}
	q.fired = true
	return q.process.waitStatus, true
}

func (q *statusQueue) Close() {}
