package diagnose

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// minBusy is the CPU time that a busy process uses between two looks, at least. It is two of the kernel's ticks. An
// idle Node program uses less than one tick a second, and one that spins gets more than two even on a crowded machine.
const minBusy = 20 * time.Millisecond

// sample is what one look read of each living process of the run, and of the CLI's owner, by pid.
type sample map[int]reading

type reading struct {
	proc.Process
	subject report.Subject
	// position orders the readings of a sample as a tree.
	position   int
	streams    [3]proc.Stream
	sockets    []proc.Socket
	socketsErr error
	traffic    map[proc.End]uint64
}

func takeSample(snapshot *scan.Snapshot, g *report.Group) sample {
	s := sample{}
	for position, subject := range subjectsOf(snapshot, g) {
		process, err := snapshot.Process(subject.PID)
		if err != nil || process.State == proc.Zombie {
			continue
		}
		r := reading{Process: process, subject: subject, position: position}
		r.sockets, r.socketsErr = snapshot.Sockets(subject.PID)
		// If either read fails, the diagnosis says nothing about the streams or the traffic.
		r.streams, _ = snapshot.Streams(subject.PID)
		r.traffic, _ = snapshot.Traffic(subject.PID)
		s[subject.PID] = r
	}
	return s
}

// subjectsOf adds two things to the run that are not part of it: the CLI's owner, and a nested CLI with all that it runs.
func subjectsOf(snapshot *scan.Snapshot, g *report.Group) []report.Subject {
	subjects := g.Subjects()
	u := g.Update
	if u != nil && u.Owner != nil {
		subjects = slices.Insert(subjects, 0, report.Subject{PID: u.Owner.PID, Executable: u.Owner.Executable, UID: u.UID})
	}
	if u != nil && u.Nested != nil {
		nested := treeOf(snapshot, u.Nested.PID)
		afterParent := 1 + slices.IndexFunc(subjects, func(s report.Subject) bool { return len(nested) > 0 && s.PID == nested[0].PPID })
		subjects = slices.Insert(subjects, afterParent, nested...)
	}
	return subjects
}

// treeOf returns the process and those below it, as far as they can be read.
func treeOf(snapshot *scan.Snapshot, pid int) []report.Subject {
	process, err := snapshot.Process(pid)
	if err != nil {
		return nil
	}
	tree := []report.Subject{{PID: pid, PPID: process.PPID, Descendant: true, Role: "child", Executable: process.Name, UID: process.UID}}
	children, _ := snapshot.Children(pid)
	for _, child := range children {
		tree = append(tree, treeOf(snapshot, child)...)
	}
	return tree
}

// hasTurnover reports whether a process began or ended, even one too brief for any look.
func hasTurnover(samples []sample) bool {
	same := func(a, b reading) bool { return a.ID == b.ID && a.ChildWork == b.ChildWork }
	return slices.ContainsFunc(samples, func(s sample) bool { return !maps.EqualFunc(s, samples[0], same) })
}

// history returns the readings of a process that is in the last sample, oldest first.
func history(samples []sample, id proc.ID) []reading {
	var readings []reading
	for _, s := range samples {
		if s[id.PID].ID == id {
			readings = append(readings, s[id.PID])
		}
	}
	return readings
}

// neighbours tells the connections within a run from those that leave it.
type neighbours struct{ all, cli, owner *table.SocketSet }

func newNeighbours(last sample, u *report.Update) neighbours {
	n := neighbours{all: table.NewSocketSet(), cli: table.NewSocketSet(), owner: table.NewSocketSet()}
	for pid, r := range last {
		n.all.Add(pid, r.sockets)
	}
	if u != nil {
		n.cli.Add(u.PID, last[u.PID].sockets)
	}
	if u != nil && u.Owner != nil {
		n.owner.Add(u.Owner.PID, last[u.Owner.PID].sockets)
	}
	return n
}

func describeProcesses(g *report.Group, samples []sample) []report.Watched {
	last := samples[len(samples)-1]
	near := newNeighbours(last, g.Update)
	described := []report.Watched{}
	inOrder := slices.SortedFunc(maps.Values(last), func(a, b reading) int { return a.position - b.position })
	for _, now := range inOrder {
		readings := history(samples, now.ID)
		w := report.Watched{Subject: now.subject, Stopped: now.State == proc.Stopped}
		w.PPID = now.PPID
		w.AgeSeconds = now.Age.Round(time.Millisecond).Seconds()
		w.MemoryBytes = now.RSS
		w.CPUSeconds = now.CPU.Seconds()
		w.CPUCores, w.Busy = measureCPU(readings)
		w.ClosedPipe = w.Cause == policy.ClosedPipe
		w.OutputLost = now.streams[1].Lost || now.streams[2].Lost
		if now.socketsErr != nil && !errors.Is(now.socketsErr, proc.ErrGone) {
			w.Unreadable = now.socketsErr.Error()
		}
		w.Connections = near.outsideConnections(readings)
		if w.Role != "" {
			w.CallsOwner = slices.ContainsFunc(now.sockets, near.owner.IsCalledBy)
		}
		if isProgram(w.Subject) {
			w.Listens = near.ownListeners(now.sockets)
			w.Children = childrenOf(g, w.PID, last)
		}
		addVerdict(&w, g)
		described = append(described, w)
	}
	return described
}

func isProgram(s report.Subject) bool { return s.Role == "program" }

func addVerdict(w *report.Watched, g *report.Group) {
	if g.Update != nil && g.Update.PID == w.PID {
		w.Verdict = g.Update.Verdict
	}
	for _, p := range g.Processes {
		if p.PID == w.PID {
			w.Verdict = p.Verdict
		}
	}
}

// measureCPU returns the average number of cores in use over the readings. The process is busy only if it used CPU
// between every two of them, so that one garbage collection does not count as work.
func measureCPU(readings []reading) (cores float64, busy bool) {
	first := readings[0]
	last := readings[len(readings)-1]
	if last.Age <= first.Age {
		return 0, false
	}
	busy = true
	for i := 1; i < len(readings); i++ {
		busy = busy && readings[i].CPU-readings[i-1].CPU >= minBusy
	}
	return float64(last.CPU-first.CPU) / float64(last.Age-first.Age), busy
}

func (n neighbours) outsideConnections(readings []reading) []report.Connection {
	first := readings[0]
	last := readings[len(readings)-1]
	var connections []report.Connection
	for _, socket := range last.sockets {
		if !n.leaves(socket, last.streams) {
			continue
		}
		connection := report.Connection{Peer: socket.Remote.String()}
		if socket.Unix {
			connection.Peer = socket.PeerName
		}
		if count, counted := last.traffic[socket.End]; counted {
			connection.Traffic = report.TrafficActive
			before, known := first.traffic[socket.End]
			if known && before == count {
				connection.Traffic = report.TrafficSilent
			}
		}
		connections = append(connections, connection)
	}
	return connections
}

func (n neighbours) leaves(socket proc.Socket, streams [3]proc.Stream) bool {
	isStream := slices.ContainsFunc(streams[:], func(stream proc.Stream) bool { return stream.End == socket.End })
	isPair := socket.Unix && socket.PeerName == ""
	if socket.Listening || isStream || isPair || verdict.IsSystemService(socket) {
		return false
	}
	return !n.all.HoldsFarEnd(socket) && !n.all.IsCalledBy(socket)
}

// ownListeners returns the TCP ports that the user's code listens on. It leaves out a port that the CLI is connected
// to, which is the SDK's own server for transforms and hooks.
func (n neighbours) ownListeners(sockets []proc.Socket) []uint16 {
	var ports []uint16
	for _, listener := range sockets {
		if !listener.Listening || listener.Unix {
			continue
		}
		port := listener.Local.Port()
		fromCLI := func(s proc.Socket) bool { return !s.Listening && s.Local.Port() == port && n.cli.HoldsFarEnd(s) }
		if !slices.ContainsFunc(sockets, fromCLI) {
			ports = append(ports, port)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

func childrenOf(g *report.Group, program int, last sample) []report.Child {
	var children []report.Child
	for _, p := range g.Processes {
		child := report.Child{PID: p.PID, Executable: p.Executable}
		_, alive := last[p.PID]
		// The child of a version manager's shim is the program itself.
		if !alive || p.PPID != program || isProgram(p.Subject) {
			continue
		}
		if g.Update == nil || slices.Contains(g.Update.Holding, child) {
			children = append(children, child)
		}
	}
	return children
}
