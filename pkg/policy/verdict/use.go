package verdict

import (
	"errors"
	"slices"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const notInUse = "not-in-use"

// need says that one leftover must stay for as long as another does.
type need struct {
	needed *table.Process
	why    string
	// active is set if the needed process has to go on doing something for the other, and so needs its own pipes too.
	active bool
}

// keeping works out which leftovers must stay. It passes each reason to stay from one leftover to those that it needs.
type keeping struct {
	*leftovers
	work  map[*table.Process]Condition
	needs map[*table.Process][]need
	// reached holds the strongest claim that has been passed on from each process.
	reached map[*table.Process]claim
}

// claim is a reason to leave a process running. keep passes it on to every leftover that the process needs.
type claim struct {
	guard  string
	result Result
	active bool
}

// spareWhatIsNeeded spares the leftovers that are in use or working, and those that they depend on.
func (l *leftovers) spareWhatIsNeeded(work map[*table.Process]Condition) {
	k := &keeping{leftovers: l, work: work, needs: map[*table.Process][]need{}, reached: map[*table.Process]claim{}}
	use := map[*table.Process]Condition{}
	for _, p := range l.members {
		k.noteDependencies(p)
		k.noteConnections(p)
		use[p] = k.noteStreams(p)
	}
	// Use is checked before work, so that a process which is marked as waiting for work has no other reason to stay.
	for _, p := range l.members {
		d := l.decided[p]
		switch {
		case use[p].Result != Holds:
			k.keep(p, claim{guard: notInUse, result: use[p].Result, active: true}, use[p])
		case d != nil && failsGuard(d, noClient):
			k.keep(p, claim{guard: notInUse, result: Fails, active: true}, Condition{})
		case d != nil && slices.ContainsFunc(d.Conditions, func(c Condition) bool { return c.gone }):
			// It has just exited, and needs nothing.
		case d != nil && k.mayHaveClient(p):
			// If it has one, it needs all that a server needs.
			k.keep(p, claim{guard: notInUse, result: Doubt, active: true}, Condition{})
		case d != nil && d.Verdict == Unknown:
			k.keep(p, claim{guard: notInUse, result: Doubt}, Condition{})
		case d == nil || d.Verdict != Orphaned:
			k.keep(p, claim{guard: notInUse, result: Fails}, Condition{})
		}
	}
	for _, p := range l.members {
		condition, watched := work[p]
		if watched && condition.Result != Holds && !l.forced(p) {
			k.keep(p, claim{guard: NotWorking, result: condition.Result, active: true}, condition)
		}
	}
	for _, p := range l.members {
		k.delayReaders(p)
	}
	for _, p := range l.members {
		k.shareGrace(p)
	}
	k.explain(use)
}

func (l *leftovers) forced(p *table.Process) bool {
	return slices.ContainsFunc(l.Force, func(pid int) bool { return p.PID == pid || l.Get(pid).IsAbove(p) })
}

func (k *keeping) note(by *table.Process, n need) {
	if by != n.needed {
		k.needs[by] = append(k.needs[by], n)
	}
}

// noteDependencies records that a process is needed by the one that its verdict depends on, and a wrapper by what it
// wraps.
func (k *keeping) noteDependencies(p *table.Process) {
	d := k.decided[p]
	if d == nil {
		return
	}
	if d.dependsOn != nil && k.willBeEnded(d.dependsOn) {
		k.note(d.dependsOn, need{needed: p, why: "it goes with " + d.dependsOn.String() + ", which is left running"})
	}
	wrappers := d.wrappers
	if !isChild(p) && k.has[p.Parent] && p.Parent.Rule() == p.Rule() {
		wrappers = []*table.Process{p.Parent}
	}
	for _, wrapper := range wrappers {
		k.note(p, need{needed: wrapper, why: "it wraps " + p.String() + ", which is left running"})
	}
}

// noteConnections keeps a server for its clients among the leftovers, and the parent of a forking server for its child.
func (k *keeping) noteConnections(p *table.Process) {
	for _, connection := range k.connections(p) {
		for server := p; k.has[server]; server = server.Parent {
			if !k.accepted(server, connection) {
				continue
			}
			k.note(p, need{needed: server, why: "its child " + p.String() + " serves a client", active: true})
			for _, client := range k.peers(connection) {
				k.note(client, need{needed: p, why: "it serves " + client.String() + ", which is left running", active: true})
			}
		}
	}
}

// noteStreams tests whether a child's stdin or stdout is connected to a process outside the leftovers. If it is
// connected to one among them, the child stays for as long as that one does.
func (k *keeping) noteStreams(p *table.Process) Condition {
	unused := Held("no process that is left running depends on it")
	if !isChild(p) || !k.willBeEnded(p) {
		return unused
	}
	streams, err := k.Streams(p.PID)
	if err != nil {
		return Unreadable("its standard streams", err)
	}
	for fd, stream := range streams[:2] {
		if k.isInherited(p, stream) {
			continue
		}
		peers, err := k.farEnds(p, stream)
		if err != nil {
			return Unreadable("who holds the other end of its "+streamName(fd), err)
		}
		for _, peer := range peers {
			why := "its " + streamName(fd) + " is connected to " + peer.String() + ", which is left running"
			switch {
			case k.isNewcomer(peer):
				work := Failed("its " + streamName(fd) + " is connected to " + peer.String() + ", which has just started")
				k.work[p] = work
				k.decided[p].Work = work.Evidence
			case !k.has[peer]:
				return Failed(why)
			case !peer.IsAbove(p): // it goes with its ancestors anyway
				k.note(peer, need{needed: p, why: why, active: true})
			}
		}
	}
	return unused
}

// isNewcomer reports whether a leftover has started the process since this look listed its children. That is a sign of
// work, which exec waits for, and not of a user outside the leftovers.
func (k *keeping) isNewcomer(p *table.Process) bool {
	if k.has[p] || p.Engine != nil {
		return false
	}
	for above := range p.Ancestors() {
		if k.has[above] {
			return above.EngineAbove == p.EngineAbove && !slices.Contains(k.Processes, p)
		}
	}
	return false
}

// isInherited reports whether the stream was only handed down to the child: it leads to the system logger, or is shared
// with reaperd or with the nearest program or plugin above the child. Whoever holds its far end, such as a CI runner
// that collects the log, is not using this child in particular.
func (k *keeping) isInherited(p *table.Process, stream proc.Stream) bool {
	if stream.Kind != proc.Channel || stream.Lost {
		return false
	}
	isLog := func(socket proc.Socket) bool { return socket.End == stream.End && IsSystemService(socket) }
	if slices.ContainsFunc(k.sockets[p], isLog) || k.isStream(k.Reaperd.PID, stream.End) {
		return true
	}
	for above := range p.Ancestors() {
		if !isChild(above) && k.has[above] {
			return k.isStream(above.PID, stream.End)
		}
	}
	return false
}

var errHiddenHolder = errors.New("it is open, in a process that reaperd may not inspect")

// farEnds returns the other living processes that hold the far end of a stream.
func (l *leftovers) farEnds(p *table.Process, stream proc.Stream) ([]*table.Process, error) {
	if stream.Kind != proc.Channel || stream.Lost {
		return nil, nil
	}
	// Linux does not name the far end of a socket pair in another network namespace. A parent makes its child's pairs.
	if stream.Far == 0 && l.has[p.Parent] {
		return []*table.Process{p.Parent}, nil
	}
	var peers []*table.Process
	found := false
	for pid, err := range l.Holders(stream.Far, p.PID) {
		if err != nil {
			return nil, err
		}
		found = true
		holder := l.Get(pid)
		if !holder.Dead() && holder != p && holder != l.Reaperd && !l.IsRunner(holder) {
			peers = append(peers, holder)
		}
	}
	if !found {
		return nil, errHiddenHolder
	}
	return peers, nil
}

// keep protects the process if it would be ended, and passes the claim on to everything that it needs.
func (k *keeping) keep(p *table.Process, c claim, condition Condition) {
	earlier, seen := k.reached[p]
	if (seen && (earlier.active || !c.active)) || (c.guard == NotWorking && k.forced(p)) {
		return
	}
	k.reached[p] = c
	if k.willBeEnded(p) {
		d := k.decided[p]
		// If it is working itself, that is a better reason to show than who needs it.
		own := k.work[p]
		if c.guard == NotWorking && own.Result == Fails {
			condition = own
			condition.Evidence = "it is still working: " + own.Evidence
		} else {
			condition.Result = c.result
		}
		condition.Name = c.guard
		d.Verdict = condition.verdict(Protected)
		d.Reason = condition.Evidence
		d.Conditions = append(d.Conditions, condition)
		d.Waits = c.guard == NotWorking
	}
	needs := k.needs[p]
	if c.active {
		active, err := k.needsWhileActive(p)
		if err != nil {
			k.doubtAll(c.guard, Unreadable("the pipes of "+p.String(), err))
		}
		needs = slices.Concat(active, needs)
	}
	for _, n := range needs {
		k.keep(n.needed, claim{guard: c.guard, result: c.result, active: n.active}, Condition{Evidence: n.why})
	}
}

// doubtAll makes the verdict of every leftover unknown. It is for when a failed read hides which of them are needed.
func (k *keeping) doubtAll(guard string, doubt Condition) {
	for _, p := range k.members {
		if k.willBeEnded(p) {
			k.keep(p, claim{guard: guard, result: Doubt}, doubt)
		}
	}
}

// needsWhileActive returns what a process needs in order to go on working or serving.
func (k *keeping) needsWhileActive(p *table.Process) ([]need, error) {
	var needs []need
	streams, err := k.Streams(p.PID)
	if err != nil && !errors.Is(err, proc.ErrGone) {
		return nil, err
	}
	for fd, stream := range streams {
		peers, err := k.farEnds(p, stream)
		if err != nil && !errors.Is(err, errHiddenHolder) { // which is none of the leftovers
			return nil, err
		}
		for _, peer := range peers {
			if k.has[peer] {
				needs = append(needs, need{needed: peer, why: "it waits for " + p.String() + ", whose " + streamName(fd) + " it holds", active: true})
			}
		}
	}
	err = k.filesErr[p]
	if err != nil && !errors.Is(err, proc.ErrGone) {
		return nil, err
	}
	needs = append(needs, k.pipePeers(p)...)
	// A client that waits for the answer to a long request shows no work of its own.
	for _, connection := range k.connections(p) {
		for _, peer := range k.peers(connection) {
			if isChild(peer) {
				needs = append(needs, need{needed: peer, why: "it is connected to " + p.String() + ", which is left running", active: true})
			}
		}
	}
	// Node gives a forked child a socket pair for messages, besides its streams.
	for _, socket := range k.sockets[p] {
		for _, peer := range k.peers(socket) {
			if socket.Unix && peer.IsAbove(p) {
				needs = append(needs, need{needed: peer, why: "it waits for " + p.String() + ", with which it shares a socket", active: true})
			}
		}
	}
	if k.wasStartedByEngine(p) {
		// In `pulumi up > >(tee log)` every plugin inherits the pipe to the tee, and none of them uses it.
		needs = slices.DeleteFunc(needs, func(n need) bool { return !isChild(n.needed) && !p.IsAbove(n.needed) })
	}
	parent := p.Parent
	if k.has[parent] && isChild(parent) {
		needs = append(needs, need{needed: parent, why: "it waits for its child " + p.String(), active: true})
	}
	if k.work[p].Result == Holds || k.work[p].Result == "" {
		return needs, nil
	}
	// A script has no connection between two of its steps, and needs the tunnel again for the next.
	for _, helper := range k.members {
		if helper.Helper && k.listens(helper) {
			needs = append(needs, need{needed: helper, why: p.String() + " is working, and may need this tunnel", active: true})
		}
	}
	return needs, nil
}

// wasStartedByEngine reports whether the process is a child that came from the engine itself, and not from a plugin.
func (l *leftovers) wasStartedByEngine(p *table.Process) bool {
	member := l.Members[p.PID]
	return isChild(p) && member != nil && member.Leader != nil && member.Leader.ID == l.Runs[member.Run].Engine
}

// pipePeers returns the leftovers at the far ends of the process's pipes. Beyond the standard streams, those are FIFOs
// and the likes of the pipe on which a worker returns its result.
func (k *keeping) pipePeers(p *table.Process) []need {
	pipes := k.files[p].Pipes
	if len(pipes) == 0 {
		return nil
	}
	var needs []need
	for _, other := range k.members {
		holdsFarEnd := func(pipe proc.Pipe) bool { return slices.Contains(k.pipeEnds[pipe.Far], other) }
		err := k.filesErr[other]
		switch {
		case other == p:
		case slices.ContainsFunc(pipes, holdsFarEnd):
			needs = append(needs, need{needed: other, why: "it waits for " + p.String() + ", with which it shares a pipe", active: true})
		case err != nil && !errors.Is(err, proc.ErrGone):
			needs = append(needs, need{needed: other, why: "it may share a pipe with " + p.String() + ", which is left running", active: true})
		}
	}
	return needs
}

// delayReaders makes the leftovers that read a child's output wait for as long as that child does. A child that has
// shown no work gets its long grace because it may be computing or pausing, and it would die of its next line of output
// if its reader had gone.
func (k *keeping) delayReaders(p *table.Process) {
	d := k.decided[p]
	_, watched := k.work[p]
	neverWrites := p.Executable == "sleep"
	if watched && d != nil && d.OwnGrace && !neverWrites {
		k.delayReadersBy(p, d.Grace)
	}
}

func (k *keeping) delayReadersBy(p *table.Process, grace time.Duration) {
	// The errors are left to the guards, which read the same streams and leave the process alone if they cannot.
	streams, _ := k.Streams(p.PID)
	for _, stream := range streams[1:] {
		readers, _ := k.farEnds(p, stream)
		for _, reader := range readers {
			if k.willBeEnded(reader) && k.decided[reader].Grace < grace {
				k.decided[reader].Grace = grace
				k.delayReadersBy(reader, grace)
			}
		}
	}
}

// shareGrace makes what a leftover needs wait for as long as that leftover does.
func (k *keeping) shareGrace(p *table.Process) {
	if !k.willBeEnded(p) {
		return
	}
	for _, n := range k.needs[p] {
		// A child with a grace of its own has been judged by itself, and does not inherit its parent's grace.
		d := k.decided[n.needed]
		if k.willBeEnded(n.needed) && d.Grace < k.decided[p].Grace && (n.active || !d.OwnGrace) {
			d.Grace = k.decided[p].Grace
			k.shareGrace(n.needed)
		}
	}
}

// explain adds the two guards to the conditions of the process that is to be explained, where they have not objected.
func (k *keeping) explain(use map[*table.Process]Condition) {
	at := slices.IndexFunc(k.members, func(p *table.Process) bool { return p.PID == k.Explain })
	if at < 0 || k.decided[k.members[at]] == nil {
		return
	}
	p := k.members[at]
	d := k.decided[p]
	work, watched := k.work[p]
	if !watched {
		work = Held("it has no work of its own to finish")
	}
	inUse := use[p]
	inUse.Name = notInUse
	work.Name = NotWorking
	for _, condition := range []Condition{inUse, work} {
		if !slices.ContainsFunc(d.Conditions, func(c Condition) bool { return c.Name == condition.Name }) {
			d.Conditions = append(d.Conditions, condition)
		}
	}
}

// mayHaveClient reports whether the verdict is unknown for want of knowing whether the process serves a client.
// Sockets that cannot be read count only if its pipes can be. Otherwise it would keep every leftover of the run for good.
// Only the first objection counts, since later conditions may be tested only for `explain`.
func (l *leftovers) mayHaveClient(p *table.Process) bool {
	d := l.decided[p]
	objection, _ := FirstObjection(d.Conditions)
	onlySocketsAreUnreadable := objection.Name == noClient && l.socketsErr[p] != nil && l.filesErr[p] == nil
	return d.Verdict == Unknown && (objection.connection != nil || onlySocketsAreUnreadable)
}
