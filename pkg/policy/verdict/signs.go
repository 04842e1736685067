package verdict

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// This file decides whether a child (see isChild) is still working. A function that returns a string describes the
// work, such as "it is writing to a file", and returns an empty string if it finds none.

const (
	// wakeUpSize is the most that a runtime writes to wake its own event loop.
	wakeUpSize = 8
	// limitCheckSize is the most that an idle runtime reads at a time, when it checks its container's limits.
	limitCheckSize = 16
	// floodRate is in reads or writes a second, averaged over a process's life. A process that makes more is taken to be
	// in an endless loop, such as `yes >/dev/null`, and they do not count as work.
	floodRate = 1000
	// noticeableCPU is more than it takes to start sleep, cat or a shell.
	noticeableCPU = 10 * time.Millisecond
	// longestPause is the longest sleep of a script that exec can wait out.
	longestPause = 30 * time.Second
	// drainTime is how long a child whose input has ended counts as working although it shows no activity. It is short
	// enough for exec to wait it out.
	drainTime = 15 * time.Second
)

// servicePorts are the UDP ports of DNS and syslog. A process connects to one once, and stays connected.
var servicePorts = []uint16{53, 514}

// counters change when a process works.
type counters struct {
	written   uint64
	progress  uint64
	writes    proc.IOCount
	reads     proc.IOCount
	collected uint64
	// newestChild is the start of the latest child that any look saw it have.
	newestChild uint64
	cpu         time.Duration
	// runTime shows use of the CPU that is too brief for cpu.
	runTime uint64
	sampled proc.Sampled
}

func (c counters) hasRunSince(before counters) bool {
	return c.cpu != before.cpu || c.runTime != before.runTime
}

// presentWork looks for work that a single look can see, such as an open connection to a server. The function change
// finds the work that shows only as a difference between two looks.
func (l *leftovers) presentWork(p *table.Process, helpers map[*table.Process]bool) (string, error) {
	doing := l.outsideConnection(p, helpers)
	if doing != "" {
		return doing, nil
	}
	if l.hasOutsideNamedPipe(p) {
		return "it has a named pipe open, which another process may be using", nil
	}
	if l.CommandExited {
		doing, err := l.presentWorkUnderExec(p)
		if doing != "" || err != nil {
			return doing, err
		}
	}
	peers, err := l.DatagramPeers(p.PID)
	for _, peer := range peers {
		if peer.Port() != 0 && !slices.Contains(servicePorts, peer.Port()) {
			return "it has a UDP connection to " + peer.String(), nil
		}
	}
	return "", err
}

// presentWorkUnderExec accepts weaker evidence of work. exec watches for only a few seconds, and a job that is working
// may write nothing in that time.
func (l *leftovers) presentWorkUnderExec(p *table.Process) (string, error) {
	busy, err := l.Busy(p.PID)
	switch {
	case err != nil:
		return "", err
	case busy && !l.runsDevServer(p):
		return "it is using the CPU or the disk, or waiting for its turn", nil
	case l.isPausing(p):
		return "it is a script that sleeps between two steps", nil
	case l.isDraining(p):
		return "its input has ended, and it may still be working through it", nil
	}
	return "", nil
}

// outsideConnection describes a connection that leaves the leftovers, directly or through a tunnel among them.
func (l *leftovers) outsideConnection(p *table.Process, helpers map[*table.Process]bool) string {
	// A process can be below the leftovers without being one, as the backends of PostgreSQL are.
	leadsOutside := func(peer *table.Process) bool { return helpers[peer] || !l.isProved(peer) }
	for _, connection := range l.connections(p) {
		peers := l.peers(connection)
		switch {
		case len(peers) > 0 && !slices.ContainsFunc(peers, leadsOutside):
		case connection.Unix:
			return "it has a connection on a Unix socket" // whose path is free text
		default:
			return "it has a connection to " + connection.Remote.String()
		}
	}
	return ""
}

func (l *leftovers) isProved(p *table.Process) bool {
	d := l.decided[p]
	return d != nil && d.Proved()
}

// hasOutsideNamedPipe reports whether it holds a FIFO whose far end no leftover holds. One that reaperd holds too
// belongs to the whole job, and may collect its output.
func (l *leftovers) hasOutsideNamedPipe(p *table.Process) bool {
	for _, pipe := range l.files[p].Pipes {
		if !pipe.Named || len(l.pipeEnds[pipe.Far]) > 0 {
			continue
		}
		own, _ := l.FileUse(l.Reaperd.PID) // if it cannot be read, that only spares more
		if !slices.ContainsFunc(own.Pipes, func(held proc.Pipe) bool { return held.End == pipe.End }) {
			return true
		}
	}
	return false
}

// isPausing recognises a script such as `(sleep 10; upload) &`. A sleep of longestPause or more is taken for a watchdog
// or a keep-alive loop.
func (l *leftovers) isPausing(p *table.Process) bool {
	return p.Shell && slices.ContainsFunc(p.Children, func(child *table.Process) bool {
		if child.Executable != "sleep" {
			return false
		}
		args, err := l.Args(child.PID)
		if err != nil || len(args) != 2 {
			return errors.Is(err, proc.ErrGone) // then the next step is about to start
		}
		pause, err := parseSleep(args[1])
		return err == nil && pause < longestPause
	})
}

// isDraining recognises a slow reader, as in `dump > >(reader)`. The writer has closed the pipe, and the reader will
// exit by itself when it has processed what it got.
func (l *leftovers) isDraining(p *table.Process) bool {
	history, known := l.Activity[p.ID]
	if p.CPU < noticeableCPU || (known && l.Now-history.watchedSince >= drainTime) || l.runsDevServer(p) {
		return false
	}
	stdin, err := l.Stream(p.PID, 0)
	if err != nil || !stdin.Lost || l.isStream(l.Reaperd.PID, stdin.End) {
		return false
	}
	// Node gives every child a socket pair for its stdin, whether it has anything to send or not.
	return slices.ContainsFunc(l.files[p].Pipes, func(pipe proc.Pipe) bool { return pipe.End == stdin.End })
}

// parseSleep reads an argument of sleep, such as 3, 0.5 or 10s.
func parseSleep(text string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	return time.ParseDuration(text)
}

// change describes the work that the child has done between two looks, by comparing its counters.
func (l *leftovers) change(p *table.Process, before, now counters) string {
	switch {
	case now.collected != before.collected, now.newestChild != before.newestChild:
		return "it is running other programs"
	case now.written != before.written:
		return "it is writing to a file"
	case now.progress != before.progress:
		return "it is working through a file"
	case movedData(p, before.writes, now.writes, wakeUpSize):
		return "it is writing data"
	case movedData(p, before.reads, now.reads, limitCheckSize):
		return "it is reading data"
	case now.sampled.Openings > before.sampled.Openings:
		return "it is making short connections"
	case now.cpu != before.cpu && l.CommandExited:
		return "it is using the CPU"
	case now.hasRunSince(before):
		return cmp.Or(l.uncountedWork(p), workOnSurroundings(p, before.sampled, now.sampled), l.workInKernel(p))
	}
	// The sampler may have counted a run only after the previous look saw it.
	return workOnSurroundings(p, before.sampled, now.sampled)
}

// movedData catches the use of a file that is closed again at once, which Linux shows nowhere but in the counts of all
// reads and writes. Those do not say where the data went, so a child that prints its progress is working too.
func movedData(p *table.Process, before, now proc.IOCount, idleSize uint64) bool {
	return !floods(p, now.Calls) && now.Bytes-before.Bytes > idleSize*(now.Calls-before.Calls)
}

func floods(p *table.Process, calls uint64) bool {
	return float64(calls) > floodRate*p.Age.Seconds()
}

// pastWork judges a child that no look has seen before, by its counters alone. They do not say when it worked, so any
// work counts as recent. This makes a single `reap` as safe as a daemon that has been watching.
func (l *leftovers) pastWork(p *table.Process, now counters) string {
	switch {
	case l.CommandExited && l.runsDevServer(p):
		return "" // What `npm run dev` has done was to start that server.
	case now.newestChild != 0:
		return "it is running other programs"
	case now.collected != 0:
		return "it has run other programs, and may not be done"
	case now.written != 0:
		return "it has written to a file, and may not be done"
	case l.CommandExited && now.cpu >= noticeableCPU:
		return "it has used the CPU, and may not be done"
	case l.Members[p.PID] != nil && l.Members[p.PID].Working:
		return "it was seen at work, and may not be done"
	}
	return l.workInKernel(p)
}

func (l *leftovers) runsDevServer(p *table.Process) bool {
	d := l.decided[p]
	return (d != nil && d.idleServer) || slices.ContainsFunc(p.Children, l.runsDevServer)
}
