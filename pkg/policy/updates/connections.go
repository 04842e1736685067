package updates

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// connections is what one sample found.
type connections struct {
	// busy describes a sign of progress, or a fact that could not be read. It is empty if there is neither.
	busy string
	// traffic holds the counters of the connections that leave the update, and zero for each call to the driver. silent
	// describes one of the connections that leave it.
	traffic map[proc.End]uint64
	silent  string
	// caller is the member that has a call to the driver open.
	caller string
}

// sampleConnections reads the update's connections, and also looks for a debugger. The CLI's own connections do not
// count, because it keeps renewing its lease while it hangs.
func (a *assessment) sampleConnections(before connections) connections {
	inside := table.NewSocketSet()
	owner := table.NewSocketSet()
	held := map[*table.Process][]proc.Socket{}
	ownerSide := a.ownerSide()
	for _, p := range slices.Concat(a.withCLI(), ownerSide) {
		if p.Dead() {
			continue
		}
		traced, traceErr := a.Traced(p.PID)
		sockets, err := a.Sockets(p.PID)
		if traceErr != nil {
			err = traceErr
		}
		if err != nil && p.State == proc.Stopped {
			// A stopped process moves no data, so it need not be readable. sudo, for one, is hidden from the user who
			// ran it.
			continue
		}
		if err != nil {
			return connections{busy: verdict.Unreadable("the connections of "+p.String(), err).Evidence}
		}
		if traced {
			return connections{busy: "a debugger is attached to " + p.String()}
		}
		held[p] = sockets
		inside.Add(p.PID, sockets)
	}
	engine := a.runsEngine(held[a.CLI])
	if engine.Result != verdict.Holds {
		return connections{busy: engine.Evidence}
	}
	if a.Owner != nil && a.isDriven() {
		owner.Add(a.Owner.PID, held[a.Owner])
	}

	found := connections{traffic: map[proc.End]uint64{}}
	for _, p := range slices.Concat(a.Members, a.workingOwnerSide()) {
		var outside []proc.Socket
		for _, socket := range held[p] {
			switch {
			case socket.Listening, verdict.IsSystemService(socket):
			case owner.IsCalledBy(socket) && !slices.Contains(ownerSide, p):
				found.traffic[socket.End] = 0
				if found.caller == "" || isProgram(p) {
					found.caller = describe(p)
				}
			case !inside.HoldsFarEnd(socket) && !inside.IsCalledBy(socket) && !a.isOwnersStream(socket):
				outside = append(outside, socket)
			}
		}
		if len(outside) > 0 {
			// After an error there are no counters, and the connections count as busy.
			counters, _ := a.Traffic(p.PID)
			found.count(p, outside, counters, before)
		}
	}
	// A connection that has closed may have brought the answer that the update was waiting for.
	if found.busy == "" && !maps.Equal(found.traffic, before.traffic) {
		found.busy = "the deploy is opening or closing connections"
	}
	return found
}

// isOwnersStream is true of the socket pair that Node, for one, gives a child in place of a pipe.
func (a *assessment) isOwnersStream(socket proc.Socket) bool {
	if a.Owner == nil || !socket.Unix {
		return false
	}
	streams, _ := a.Streams(a.Owner.PID)
	return slices.ContainsFunc(streams[:], func(stream proc.Stream) bool { return stream.End == socket.End })
}

func (c *connections) count(p *table.Process, outside []proc.Socket, counters map[proc.End]uint64, before connections) {
	for _, socket := range outside {
		now, told := counters[socket.End]
		then, known := before.traffic[socket.End]
		switch {
		case !told:
			c.busy = p.String() + " has a connection to something outside the deploy, and the system does not show whether data moves"
			continue
		case !known || now != then:
			c.busy = cmp.Or(c.busy, p.String()+" was recently exchanging data with something outside the deploy")
		}
		c.traffic[socket.End] = now
		c.silent = cmp.Or(c.silent, fmt.Sprintf("%s has a silent connection to %s", p, socket.Remote))
	}
}

func describe(p *table.Process) string {
	if isProgram(p) {
		return "the program"
	}
	return p.String()
}
