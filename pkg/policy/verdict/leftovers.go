package verdict

import (
	"errors"
	"net/netip"
	"slices"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// systemServices are the sockets of resolvers and loggers. A process connects to one once, and stays connected.
var systemServices = []string{
	"/var/run/mDNSResponder", "/var/run/syslog",
	"/run/systemd/resolve/io.systemd.Resolve", "/var/run/nscd/socket", "/var/lib/sss/pipes/nss",
	"/run/systemd/journal/stdout", "/dev/log",
}

// IsSystemService reports whether a connection leads to the resolver or the system logger, and so is no sign of work.
func IsSystemService(connection proc.Socket) bool {
	return slices.Contains(systemServices, connection.PeerName)
}

// leftovers are the processes of one run whose proof holds, with whatever runs below them. The guards not-working and
// not-in-use judge them together, because one that is left running may need another.
type leftovers struct {
	Input
	decided map[*table.Process]*Decision
	// members has each process after its ancestors.
	members []*table.Process
	has     map[*table.Process]bool

	sockets    map[*table.Process][]proc.Socket
	socketsErr map[*table.Process]error
	unixEnds   map[proc.End][]*table.Process
	tcpEnds    map[[2]netip.AddrPort][]*table.Process // by local and remote address

	files    map[*table.Process]proc.FileUse
	filesErr map[*table.Process]error
	pipeEnds map[proc.End][]*table.Process
}

// spareWorkAndUse applies the guards not-working and not-in-use, and returns what the next look should know. It reads
// nothing for a run that has no proved process, or no child without a rule.
func spareWorkAndUse(in Input, decided map[*table.Process]*Decision) Activities {
	activity := Activities{}
	for _, p := range in.Processes {
		if earlier, known := in.Activity[p.ID]; known {
			activity[p.ID] = earlier.withDoubtOf(decided[p], in.Now)
		}
	}
	for _, l := range gatherLeftovers(in, decided) {
		if slices.ContainsFunc(l.members, isChild) && slices.ContainsFunc(l.members, l.mayBeEndedLater) {
			l.readSockets()
			l.readFiles()
			l.spareWhatIsNeeded(l.watchChildren(activity))
		}
	}
	for p, d := range decided {
		// A guard that spares a signalled process cancels its SIGKILL. It is not shutting down then, so its work counts again.
		// The guard not-working is an exception, since the process may be waiting for a clean-up that the signal began.
		if d != nil && d.Verdict == Protected && !d.Waits && activity[p.ID].ending {
			delete(activity, p.ID)
		}
	}
	return activity
}

func gatherLeftovers(in Input, decided map[*table.Process]*Decision) []*leftovers {
	var all []*leftovers
	byRun := map[string]*leftovers{}
	byMember := map[*table.Process]*leftovers{}
	for _, p := range in.Processes {
		l := byMember[p.Parent]
		d := decided[p]
		if p.Dead() || p.Engine != nil || (l == nil && (d == nil || !d.Proved())) {
			continue
		}
		if l == nil {
			run := in.runOfLeftover(p, d)
			if byRun[run] == nil {
				byRun[run] = &leftovers{Input: in, decided: decided, has: map[*table.Process]bool{}}
				all = append(all, byRun[run])
			}
			l = byRun[run]
		}
		l.members = append(l.members, p)
		l.has[p] = true
		byMember[p] = l
	}
	return all
}

// runOfLeftover returns the key by which leftovers are grouped. Everything that the command of exec has left counts as
// one run.
func (in Input) runOfLeftover(p *table.Process, d *Decision) string {
	member := in.Members[p.PID]
	if d.Outcome.GoesWith != nil {
		member = d.Outcome.GoesWith
	}
	if in.CommandExited && member.Tie == runs.OfCommand {
		return ""
	}
	return string(member.Run)
}

// isChild reports whether the process is what the guards not-working and not-in-use call a child: something that a
// deploy started, such as a build script, and that matches no rule. A fork of a program or a plugin counts too, since
// it matches a rule only because it has its parent's command line.
func isChild(p *table.Process) bool { return p.Match == nil || p.IsCopy() }

// willBeEnded reports whether the process is a leftover that will be signalled, as far as is known yet.
func (l *leftovers) willBeEnded(p *table.Process) bool {
	d := l.decided[p]
	return l.has[p] && d != nil && d.Verdict == Orphaned && d.Rule.Action == rules.Terminate
}

// mayBeEndedLater is also true of a leftover that only a client keeps. Its work must be known by the time that client leaves.
func (l *leftovers) mayBeEndedLater(p *table.Process) bool {
	d := l.decided[p]
	return l.willBeEnded(p) || (d != nil && d.Outcome.AwaitsClient)
}

func (l *leftovers) readSockets() {
	l.sockets = map[*table.Process][]proc.Socket{}
	l.socketsErr = map[*table.Process]error{}
	l.unixEnds = map[proc.End][]*table.Process{}
	l.tcpEnds = map[[2]netip.AddrPort][]*table.Process{}
	for _, p := range l.members {
		sockets, err := l.Sockets(p.PID)
		if !errors.Is(err, proc.ErrGone) {
			l.socketsErr[p] = err
		}
		l.sockets[p] = sockets
		for _, socket := range sockets {
			if socket.Unix {
				l.unixEnds[socket.End] = append(l.unixEnds[socket.End], p)
			} else {
				pair := [2]netip.AddrPort{socket.Local, socket.Remote}
				l.tcpEnds[pair] = append(l.tcpEnds[pair], p)
			}
		}
	}
}

func (l *leftovers) readFiles() {
	l.files = map[*table.Process]proc.FileUse{}
	l.filesErr = map[*table.Process]error{}
	l.pipeEnds = map[proc.End][]*table.Process{}
	for _, p := range l.members {
		l.files[p], l.filesErr[p] = l.FileUse(p.PID)
		for _, pipe := range l.files[p].Pipes {
			l.pipeEnds[pipe.End] = append(l.pipeEnds[pipe.End], p)
		}
	}
}

// peers returns the leftovers that hold the far end of a connection.
func (l *leftovers) peers(connection proc.Socket) []*table.Process {
	switch {
	case !connection.Unix:
		return l.tcpEnds[[2]netip.AddrPort{connection.Remote, connection.Local}]
	case connection.Peer != 0:
		return l.unixEnds[connection.Peer]
	case connection.PeerPID != 0 && l.has[l.Get(connection.PeerPID)]:
		return []*table.Process{l.Get(connection.PeerPID)}
	}
	return nil
}

// connections returns the process's sockets that are connected to an address. It leaves out listeners, connections to
// the resolver and the logger, and socket pairs, which programs use in place of pipes.
func (l *leftovers) connections(p *table.Process) []proc.Socket {
	var connections []proc.Socket
	for _, socket := range l.sockets[p] {
		if socket.Listening || IsSystemService(socket) {
			continue
		}
		// Not every system reports the name that a connection was made to. So a nameless socket counts as a pair only
		// if it is a standard stream or its peer is a leftover.
		isPair := socket.Unix && socket.Name == "" && socket.PeerName == "" && (len(l.peers(socket)) > 0 || l.isStream(p.PID, socket.End))
		if !isPair && !l.isStream(l.Reaperd.PID, socket.End) {
			connections = append(connections, socket)
		}
	}
	return connections
}

// isStream reports whether the end is stdin, stdout or stderr of the process.
func (l *leftovers) isStream(pid int, end proc.End) bool {
	// An error is ignored, because the socket then counts as a connection, which only protects more.
	streams, _ := l.Streams(pid)
	return end != 0 && slices.ContainsFunc(streams[:], func(stream proc.Stream) bool { return stream.End == end })
}

// accepted reports whether the process listens where the connection arrived.
func (l *leftovers) accepted(p *table.Process, connection proc.Socket) bool {
	return slices.ContainsFunc(l.sockets[p], func(listener proc.Socket) bool {
		if !listener.Listening || listener.Unix != connection.Unix {
			return false
		}
		if listener.Unix {
			return listener.Name == connection.Name
		}
		return listener.Local.Port() == connection.Local.Port()
	})
}

func (l *leftovers) listens(p *table.Process) bool {
	return slices.ContainsFunc(l.sockets[p], func(socket proc.Socket) bool { return socket.Listening })
}
