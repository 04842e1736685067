package policy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

// list arranges the processes worth showing into trees: first those outside any update, then each update's below its
// CLI. It writes nothing that a later look reads.
func (l *look) list(updates []Update, focus []runs.ID) Findings {
	updateOf := make(map[runs.ID]*Update, len(updates))
	for i := range updates {
		updateOf[runs.ID(updates[i].Run)] = &updates[i]
	}
	below := map[*table.Process][]*table.Process{} // The tops of the trees are below nil.
	shown := map[*table.Process]bool{}
	for _, p := range l.table.Processes {
		run := l.runOf(p)
		if !l.worthShowing(p, updateOf[run] != nil) || (focus != nil && !slices.Contains(focus, run)) {
			continue
		}
		var above *table.Process
		if updateOf[run] != nil {
			above = l.view.Engines[run]
		}
		for ancestor := range p.Ancestors() {
			if shown[ancestor] && l.runOf(ancestor) == run {
				above = ancestor
				break
			}
		}
		shown[p] = true
		below[above] = append(below[above], p)
	}

	findings := Findings{Processes: make([]Finding, 0, len(shown)), Updates: updates}
	var appendBelow func(parent *table.Process, depth int, u *Update)
	appendBelow = func(parent *table.Process, depth int, u *Update) {
		for _, p := range below[parent] {
			f := l.finding(p)
			f.Depth = depth
			if u != nil {
				f.Update = u.Process.PID
			}
			if u != nil && u.Verdict == verdict.Stalled && f.Verdict == verdict.Live {
				f.Verdict = verdict.Stalled
				f.Reason = fmt.Sprintf("the deploy of %s (%d) makes no progress", u.Executable, u.Process.PID)
			}
			if f.Action != rules.Ignore || p.PID == l.Explain {
				findings.Processes = append(findings.Processes, f)
			}
			appendBelow(p, depth+1, u)
		}
	}
	appendBelow(nil, 0, nil)
	for i := range updates {
		appendBelow(l.view.Engines[runs.ID(updates[i].Run)], 1, &updates[i])
	}
	findings.Runs = l.listRuns(findings)
	findings.Engine = l.explainedEngine()
	return findings
}

func (l *look) explainedEngine() *Finding {
	if l.Explain <= 0 {
		return nil
	}
	engine := l.table.Get(l.Explain)
	if engine.Engine == nil {
		engine = engine.EngineAbove
	}
	if engine == nil {
		return nil
	}
	finding := l.finding(engine)
	return &finding
}

func (l *look) runOf(p *table.Process) runs.ID {
	d := l.decisions.Of[p]
	if d != nil && d.Outcome.GoesWith != nil {
		return d.Outcome.GoesWith.Run
	}
	member := l.view.Members[p.PID]
	if member != nil {
		return member.Run
	}
	return ""
}

// worthShowing leaves out the plain children of a live process, unless they are part of an update or what remains of one.
func (l *look) worthShowing(p *table.Process, inUpdate bool) bool {
	d := l.decisions.Of[p]
	member := l.view.Members[p.PID]
	switch {
	case d == nil, l.view.Engines[l.runOf(p)] == p, l.Descendants && !isStartedByCommand(member):
		return false
	case p.Match != nil, d.Verdict == verdict.Orphaned, d.Verdict == verdict.Protected, inUpdate:
		return true
	case member == nil:
		return d.Verdict == verdict.Zombie
	}
	run := l.view.Runs[member.Run]
	parent := l.decisions.Of[p.Parent]
	inOrphansTree := member.WasOrphan || member.Late || d.Proved() || (parent != nil && parent.Proved())
	return member.Own != nil || (run.EngineGone && run.HadPlugins) || l.CommandExited || (inOrphansTree && d.Verdict != verdict.Live)
}

func isStartedByCommand(member *runs.Member) bool {
	return member != nil && (member.Tie == runs.OfCommand || member.Tie == runs.SharedDaemon)
}

// finding describes an engine, or a process that has a decision.
func (l *look) finding(p *table.Process) Finding {
	f := Finding{Process: p.Process, Verdict: verdict.Live, Owner: p.ID, Executable: p.Executable, Cores: l.cores[p.ID].cores, Run: string(l.runOf(p))}
	f.User, _ = l.table.UserName(p.UID) // The uid is shown too.
	if l.writes[p.ID].spins {
		f.Cause = ClosedPipe
	}
	d := l.decisions.Of[p]
	member := l.view.Members[p.PID]
	if d != nil && member == nil && d.Outcome.GoesWith != nil {
		f.Directory, _ = l.table.Directory(p.PID) // It is only shown, and decides nothing.
		f.Project = d.Outcome.GoesWith.Labels.Project
		f.Stack = d.Outcome.GoesWith.Labels.Stack
	}
	if member != nil {
		labels := member.Labels
		if p.Engine != nil {
			labels = l.view.Runs[member.Run].Labels
		}
		f.Directory = member.Directory
		f.Project = labels.Project
		f.Stack = labels.Stack
	}
	if d != nil {
		l.addDecision(&f, p, d)
		l.describeShell(&f, p, member)
	}
	return f
}

// addDecision fills in the verdict, and the rule that the process goes by.
func (l *look) addDecision(f *Finding, p *table.Process, d *verdict.Decision) {
	f.Verdict = d.Verdict
	f.Reason = d.Reason
	f.Conditions = d.Conditions
	f.Owner = d.Owner
	f.Role = "child"
	f.Work = d.Work
	f.LeftRunning = d.LeftRunning
	f.Waits = d.Waits
	f.NeedsSampling = d.NeedsSampling
	f.OwnGrace = d.OwnGrace

	engine := l.view.Engines[runs.ID(f.Run)]
	rule := d.Rule
	isPlainChildOfEngine := engine != nil && engine.ID == d.Owner && engine != p
	if rule != nil && !isPlainChildOfEngine {
		f.Rule = rule.Name
		f.Action = rule.Action
		f.Grace = d.Grace
		f.Basis = rule.Basis
		f.Pack = rule.Pack
		f.Advisory = rule.Advisory
		if p.Match != nil || d.Owner == p.ID {
			f.Role = string(rule.Role)
			f.What = rule.Display
		}
		if d.Verdict == verdict.Orphaned && rule.Action == rules.Report {
			f.Advice, f.AdviceKind = howToEnd(rule, p)
			f.Listens = l.portsHeldBy(p)
		}
	} else if engine != nil {
		f.Owner = engine.ID
	}
	if p.Match != nil {
		f.Script = p.Match.Script
		f.Addresses = l.addressMap(p.Match.Addresses)
	}
}

// addressMap gives neighbours that name the same addresses one map, which is as large as the rest of a finding.
func (l *look) addressMap(addresses []rules.Address) map[string]string {
	if len(addresses) == 0 {
		return nil
	}
	if !slices.Equal(addresses, l.lastAddresses) {
		l.lastAddresses = addresses
		l.lastAddressMap = make(map[string]string, len(addresses))
		for _, address := range addresses {
			if address.Text != "" {
				l.lastAddressMap[address.Name] = address.Text
			}
		}
	}
	return l.lastAddressMap
}

// howToEnd returns the one line of configuration, or else the command, that would end a reported orphan.
func howToEnd(rule *rules.Rule, p *table.Process) (string, AdviceKind) {
	switch {
	case rule.ReportOnly:
		return fmt.Sprintf("it may still be in use; if not: kill %d", p.PID), AdviceKill
	case !rule.HasProof():
		return "give the rule " + rule.Name + " a proof, and action: terminate", AdviceInWords
	case rule.Advisory:
		return "packs: {" + rule.Pack + ": terminate}", AdviceSetting
	case rule.Pack != "":
		return "rules: [{name: " + rule.Name + ", action: terminate}]", AdviceSetting
	}
	return "set action: terminate for the rule " + rule.Name, AdviceInWords
}

func (l *look) portsHeldBy(p *table.Process) []uint16 {
	var ports []uint16
	sockets, _ := l.table.Sockets(p.PID) // Its guards have just read them.
	for _, socket := range sockets {
		if socket.Listening && !socket.Unix {
			ports = append(ports, socket.Local.Port())
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// listRuns describes the runs that the findings name.
func (l *look) listRuns(findings Findings) []Run {
	var listed []Run
	place := map[string]int{}
	add := func(f *Finding) {
		run := l.view.Runs[runs.ID(f.Run)]
		if run == nil {
			return
		}
		if _, seen := place[f.Run]; !seen {
			place[f.Run] = len(listed)
			listed = append(listed, l.describeRun(run))
		}
		// A run is shown as crashed by a spared orphan too, though that proves nothing against its other members.
		proved := (f.Verdict == verdict.Orphaned || f.Verdict == verdict.Protected) && !run.Running()
		state := &listed[place[f.Run]].State
		switch {
		case !proved || *state == "crashed":
		case l.table.Get(f.Process.PID).IsCopy() || (f.Role == "child" && l.table.Get(f.Owner.PID).IsCopy()):
			*state = "ended" // A fork can outlive a good end too.
		case run.Engine.PID == 0 || (f.Pack == run.Pack && f.Role != "child"):
			*state = "crashed"
		}
	}
	for i := range findings.Processes {
		add(&findings.Processes[i])
	}
	for i := range findings.Updates {
		add(&findings.Updates[i].Finding)
	}
	return listed
}

func (l *look) describeRun(run *runs.Run) Run {
	out := Run{
		ID: string(run.ID), State: "running", Tool: cmp.Or(run.Place.Tool, run.Pack), Operation: run.Operation,
		Project: cmp.Or(run.Labels.Project, run.Place.Project), Stack: cmp.Or(run.Labels.Stack, run.Place.Stack),
		Directory: run.Place.Directory, UID: run.UID,
		EnginePID: run.Engine.PID, Started: run.Started, Ended: run.Ended,
		EngineStart: run.Engine.Start, Place: run.Place,
	}
	out.User, _ = l.table.UserName(run.UID) // The uid is shown too.
	switch {
	case run.Crash.Orphan != 0:
		out.State = "crashed"
	case run.EngineGone:
		out.State = "ended"
	}
	return out
}
