package policy

import (
	"errors"
	"fmt"
	"time"

	"github.com/reaperd/reaperd/pkg/scan"
)

const (
	// idleShare is 1% of a core. A hung Node program still uses about a third of that.
	idleShare = 100
	// minBurst covers the kernel's counting of CPU in ticks of 10 ms.
	minBurst = 50 * time.Millisecond
	// Connections are dear to read, so a quiet update's are read this many times in each stalled.after, and on every
	// look once it is stalled, or if a stall would bring a signal.
	connectionSamples = 10
)

// usage is what shows that a process has done something.
type usage struct {
	cpu       time.Duration
	childWork uint64
}

// idleness follows one update from look to look.
type idleness struct {
	since, lastLook time.Duration
	usage           map[scan.ID]usage
	// used is the CPU of the whole idle time. burst is the part that lately ran ahead of idleShare; it lets a garbage
	// collection pass, and lets real work show at once however long the update was idle before.
	used, burst time.Duration
	stalled     bool

	sampledAt time.Duration
	waiting   string // what the latest sample found it waiting for
}

// measureStall sets the update's verdict, reason and idle time.
func (l *look) measureStall(u *update, out *Update) {
	out.Verdict, out.Reason = Live, "the update is running"
	if l.policy.StalledAction == Ignore {
		delete(l.judge.idleness, u.cli.ID)
		return
	}
	idle, watched := l.judge.idleness[u.cli.ID]
	if !watched {
		idle = &idleness{since: l.Now, lastLook: l.Now, sampledAt: l.Now}
		if l.judge.idleness == nil {
			l.judge.idleness = map[scan.ID]*idleness{}
		}
		l.judge.idleness[u.cli.ID] = idle
	}
	after := l.policy.StalledAfter
	excuse := idle.progress(u.members, l.Now, after)
	if exempt := exemption(u, out); exempt != "" {
		excuse = exempt
	} else if !watched {
		excuse = out.Reason // one look shows neither progress nor the lack of it
	}
	if excuse == "" {
		if l.policy.StalledAction == Interrupt || l.Now-idle.since >= after || l.Now-idle.sampledAt >= after/connectionSamples {
			idle.sampledAt, idle.waiting = l.Now, l.waitingFor(u)
		}
		excuse = idle.waiting
	}
	if excuse != "" {
		idle.since, idle.used, idle.burst, idle.stalled = l.Now, 0, 0, false
		out.Reason = excuse
		return
	}
	out.Idle = l.Now - idle.since
	idle.stalled = out.Idle >= after && (idle.stalled || idle.used < out.Idle/idleShare)
	if idle.stalled {
		out.Verdict = Stalled
		out.Reason = fmt.Sprintf("for %s it has used under 1%% of a core, started no process and held no outside connection; "+
			"this is a suspicion, not a proof", out.Idle.Round(time.Second))
	}
}

// progress says what the members have done since the previous look, if anything.
func (idle *idleness) progress(members []*node, now, after time.Duration) string {
	current := make(map[scan.ID]usage, len(members))
	var cpu time.Duration
	turnover := false
	for _, n := range members {
		if n.dead() {
			continue
		}
		current[n.ID] = usage{n.CPU, n.ChildWork}
		before, seen := idle.usage[n.ID]
		turnover = turnover || !seen || before.childWork != n.ChildWork
		cpu += max(0, n.CPU-before.cpu)
	}
	turnover = turnover || len(current) != len(idle.usage)
	idle.used += cpu
	idle.burst = max(0, idle.burst+cpu-(now-idle.lastLook)/idleShare)
	idle.usage, idle.lastLook = current, now
	switch {
	case turnover:
		return "the update is starting or ending processes"
	case idle.burst > max(minBurst, after/idleShare/4):
		return "the update is working"
	}
	return ""
}

// exemption says why an update may be idle for as long as it likes.
func exemption(u *update, out *Update) string {
	switch {
	case u.err != nil:
		return unreadable("the processes of the update", u.err).Evidence
	case out.Operation == "watch":
		return "pulumi watch waits for changes"
	case !out.Executing:
		return "the update has no program or provider now, as at a prompt"
	}
	for _, n := range append(u.members[:len(u.members):len(u.members)], u.cli) {
		switch {
		case n.State == scan.Stopped:
			return n.String() + " is stopped"
		case n.debugger:
			return n.String() + " was started for a debugger"
		case n.cli && n != u.cli:
			// That one is judged by itself. Interrupting both would reach it twice.
			return "the update waits for the nested update of " + n.String()
		}
	}
	return ""
}

// waitingFor looks for a debugger, and for a connection that leaves the update. The CLI's own connections do not count:
// it keeps one to its backend while it hangs.
func (l *look) waitingFor(u *update) string {
	inside := newCircle()
	held := map[*node][]scan.Socket{}
	for _, n := range append(u.members[:len(u.members):len(u.members)], u.cli) {
		if n.dead() {
			continue
		}
		traced, traceErr := l.facts.Traced(n.PID)
		sockets, err := l.facts.Sockets(n.PID)
		if err = errors.Join(traceErr, err); err != nil {
			return unreadable("the connections of "+n.String(), err).Evidence
		}
		if traced {
			return "a debugger is attached to " + n.String()
		}
		inside.add(n.PID, sockets)
		held[n] = sockets
	}
	if engine := u.isEngine(held[u.cli]); engine.Result != Holds {
		return engine.Evidence
	}
	for _, n := range u.members {
		for _, socket := range held[n] {
			if !socket.Listening && !inside.contains(socket) && !inside.isCalledBy(socket) {
				return n.String() + " has a connection to something outside the update"
			}
		}
	}
	return ""
}
