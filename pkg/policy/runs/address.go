package runs

import (
	"iter"

	"github.com/reaperd/reaperd/pkg/policy/table"
)

// addressKey is equal for the processes of one engine. It includes the user, because anyone could otherwise name the
// address of another user's provider, and so label that provider with an unprotected stack.
type addressKey struct {
	address string
	uid     uint32
	network uint64
	// session is the engine's, which its plugins never leave. It tells apart two engines that used one port one after
	// the other.
	session int
	// beforeHolder is set for a process that is older than whoever listens there now, and so had another engine.
	beforeHolder bool
}

func (a *advance) addressKeyOf(p *table.Process) (addressKey, bool) {
	address, named := p.EngineAddress()
	if !named {
		return addressKey{}, false
	}
	network, err := a.table.Network(p.PID)
	if err != nil {
		a.peerUnread[p.UID] = true
	}
	key := addressKey{address: address.Text, uid: p.UID, network: network, session: p.Session, beforeHolder: a.olderThanHolder(p)}
	return key, err == nil
}

func (a *advance) olderThanHolder(p *table.Process) bool {
	for holder := range holdersOfEngineAddress(a.table, p) {
		return p.Order() < holder.Order() // Finding a second would mean reading every descriptor on the host
	}
	return false
}

// indexAddresses lets a run without an engine be found by the address that its living members name. Port numbers are
// used again, so an address that none of them names any more leads to no run.
func (a *advance) indexAddresses() {
	anyNew := false
	for _, p := range a.table.Processes {
		member := a.memory.memberOf(p)
		anyNew = anyNew || (p.Match != nil && (member == nil || member.Own == nil))
	}
	if !anyNew {
		return
	}
	for _, p := range a.table.Processes {
		member := a.memory.memberOf(p)
		if member != nil && member.Own != nil && !a.run(member.Run).Running() {
			key, ok := a.addressKeyOf(p)
			if ok && a.byAddress[key] == "" {
				a.byAddress[key] = member.Run
			}
		}
	}
}

// runOfMatched picks the run for a process that matches a rule for the first time. On entry, member.Run is its parent's
// run, if there is one.
func (a *advance) runOfMatched(p *table.Process, member *Member) ID {
	address, named := p.EngineAddress()
	switch {
	case member.Run == "":
	case !member.Reparented && (!named || p.Parent.Engine != nil):
		return member.Run
	case named && member.Leader != nil && len(member.Leader.Addresses) > 0 && member.Leader.Addresses[0].Text == address.Text &&
		member.Leader.Login.SameUser(p.Login()):
		return member.Run
	}
	if named {
		if run, held := a.runHolding(p); held {
			return run
		}
	}
	key, ok := a.addressKeyOf(p)
	sameAddress := a.byAddress[key]
	if ok && sameAddress != "" && !a.bornAfter(sameAddress, p) {
		return sameAddress
	}
	run := a.runFoundedBy(p, packOf(p.Rule()))
	if ok {
		a.byAddress[key] = run
	}
	return run
}

// bornAfter reports whether the process started after a look at which the run was already over, and so cannot belong to
// it. If no look saw the run's engine, the run may have ended unnoticed. It then counts as over unless something
// listens on its address.
func (a *advance) bornAfter(id ID, p *table.Process) bool {
	run := a.memory.runs[id]
	sinceLastLook := a.now.Sub(a.memory.lookedAt)
	if run == nil || p.Age > sinceLastLook {
		return false
	}
	if run.Running() {
		// After a long gap, a run that was running may have ended long ago, and another may have taken its port.
		return sinceLastLook > attachmentLasts
	}
	if run.EngineGone || run.Crash != (Crash{}) {
		return true
	}
	for range holdersOfEngineAddress(a.table, p) {
		return false
	}
	return true
}

// runHolding finds the run whose engine listens on the address that a process names. Anyone can name an address, and an
// old orphan can do so by chance. So the process must belong to the engine's user, and must not be older than the
// engine.
func (a *advance) runHolding(p *table.Process) (ID, bool) {
	if len(a.Engines) == 0 {
		return "", false
	}
	for engine := range holdersOfEngineAddress(a.table, p) {
		if engine.Engine != nil {
			id := idOf(engine)
			return id, a.Engines[id] != nil && engine.Login().SameUser(p.Login()) && p.Order() >= engine.Order()
		}
	}
	return "", false
}

// holdersOfEngineAddress yields the processes that listen on the address that a process names, the likeliest first. It
// ignores errors, because package verdict makes the same reads and reports them.
func holdersOfEngineAddress(t *table.Table, p *table.Process) iter.Seq[*table.Process] {
	return func(yield func(*table.Process) bool) {
		address, _ := p.EngineAddress()
		listeners, _ := t.ListenersOn(p, address, false)
		for _, listener := range listeners {
			for pid, err := range t.Holders(listener.End, p.PID) {
				if err != nil {
					break
				}
				if !yield(t.Get(pid)) {
					return
				}
			}
		}
	}
}
