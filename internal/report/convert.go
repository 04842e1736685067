package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

// NewStatus describes the findings of one look. Its Processes and Updates are in the order of the findings.
func NewStatus(findings policy.Findings, unreadable int) *Status {
	status := &Status{
		Schema: Schema, Time: time.Now().UTC(), Unreadable: unreadable, Runs: make([]Run, len(findings.Runs)),
		Processes: make([]Process, len(findings.Processes)), Updates: make([]Update, len(findings.Updates)),
	}
	for i := range findings.Processes {
		f := &findings.Processes[i]
		status.Processes[i] = Process{
			Subject: NewSubject(f), Verdict: string(f.Verdict), Reason: f.Reason, Addresses: f.Addresses,
			Depth: f.Depth, Update: f.Update, Action: string(f.Action), GraceSeconds: f.Grace.Seconds(),
			Pack: f.Pack, Advisory: f.Advisory, Advice: f.Advice, AdviceKind: f.AdviceKind, Listens: f.Listens,
			Working: f.Work, LeftRunning: f.LeftRunning,
		}
		objects := func(c verdict.Condition) bool { return c.Result != verdict.Holds }
		at := slices.IndexFunc(f.Conditions, objects)
		if at >= 0 && (f.Verdict == verdict.Protected || f.Verdict == verdict.Unknown) {
			status.Processes[i].Guard = f.Conditions[at].Name
			status.Processes[i].Advice = f.Conditions[at].Setting
			status.Processes[i].GuardUnevaluated = f.Conditions[at].Unevaluated
		}
	}
	for i, run := range findings.Runs {
		status.Runs[i] = NewRun(run)
	}
	for i := range findings.Updates {
		status.Updates[i] = NewUpdate(&findings.Updates[i])
	}
	return status
}

// NewRun describes a run.
func NewRun(run policy.Run) Run {
	return Run{
		ID: run.ID, State: run.State, Tool: run.Tool, Program: run.Place.Program, Operation: run.Operation,
		Organization: run.Place.Organization, Project: run.Project, Stack: run.Stack, Directory: run.Directory,
		UID: run.UID, User: run.User, EnginePID: run.EnginePID, EngineStart: run.EngineStart, Started: run.Started, Ended: run.Ended,
		Backend: Backend(run.Place.Backend), SkipsCheckpoints: run.Place.SkipsCheckpoints, Phase: run.Place.Phase,
	}
}

// NewSubject names the process of a finding.
func NewSubject(f *policy.Finding) Subject {
	p := &f.Process
	return Subject{
		PID: p.PID, PPID: p.PPID, Rule: f.Rule, Descendant: f.Owner != p.ID || f.Role == "child", Run: f.Run, Role: f.Role, What: f.What,
		Executable: f.Executable, Script: f.Script, Project: f.Project, Stack: f.Stack, Directory: f.Directory,
		UID: p.UID, User: f.User,
		AgeSeconds: p.Age.Round(time.Millisecond).Seconds(), CPUSeconds: p.CPU.Seconds(), CPUCores: f.Cores, MemoryBytes: p.RSS,
		Cause: f.Cause,
	}
}

// ListChildren names them in one line.
func ListChildren(children []Child) string {
	names := make([]string, len(children))
	for i, child := range children {
		names[i] = fmt.Sprintf("%s (%d)", child.Executable, child.PID)
	}
	return strings.Join(names, ", ")
}

// Topmost leaves out each process whose parent is in the list too. A provider and its shell wrapper then count as one.
func Topmost(processes []*Process) []*Process {
	listed := make(map[int]bool, len(processes))
	for _, p := range processes {
		listed[p.PID] = true
	}
	return slices.DeleteFunc(slices.Clone(processes), func(p *Process) bool { return listed[p.PPID] })
}

// Process returns the entry for a pid, or nil.
func (s *Status) Process(pid int) *Process {
	for i := range s.Processes {
		if s.Processes[i].PID == pid {
			return &s.Processes[i]
		}
	}
	return nil
}

// Unknown counts the processes of [Status.Unjudged].
func (s *Status) Unknown() int { return len(s.Unjudged()) }

// Unjudged returns the processes that may be orphans, for all that reaperd can tell. A member of a running update is
// none, though it cannot be read for a moment while it starts.
func (s *Status) Unjudged() []*Process {
	var unjudged []*Process
	for i := range s.Processes {
		p := &s.Processes[i]
		if p.Verdict == string(verdict.Unknown) && p.Update == 0 {
			unjudged = append(unjudged, p)
		}
	}
	return unjudged
}

// UpdateOf returns the update that a pid is the CLI or a member of, or nil.
func (s *Status) UpdateOf(pid int) *Update {
	member := s.Process(pid)
	if member != nil {
		pid = member.Update
	}
	for i := range s.Updates {
		if s.Updates[i].PID == pid {
			return &s.Updates[i]
		}
	}
	return nil
}

// Learn takes from a daemon's status what only watching over time can show: stalls and countdowns.
func (s *Status) Learn(daemon *Status) {
	s.Daemon = daemon.Daemon
	for i := range daemon.Processes {
		if daemon.Processes[i].Verdict == string(verdict.Orphaned) {
			s.DaemonOrphans++
		}
	}
	for i := range s.Updates {
		ours := &s.Updates[i]
		theirs := daemon.UpdateOf(ours.PID)
		if theirs != nil && s.same(ours.Subject, daemon, theirs.Subject) {
			ours.learn(theirs)
		}
	}
	for i := range s.Processes {
		ours := &s.Processes[i]
		theirs := daemon.Process(ours.PID)
		if theirs == nil || !s.same(ours.Subject, daemon, theirs.Subject) {
			continue
		}
		// A single look knows only the average CPU use over the process's whole life, which can make a stalled process
		// look busy.
		ours.CPUCores = theirs.CPUCores
		ours.Cause = cmp.Or(ours.Cause, theirs.Cause)
		if ours.Verdict == string(verdict.Live) && theirs.Verdict == string(verdict.Stalled) {
			ours.Verdict = theirs.Verdict
			ours.Reason = theirs.Reason
		}
		if ours.Verdict == theirs.Verdict {
			ours.Countdown = theirs.Countdown
		}
		ours.EndedBySystem = ours.Verdict == string(verdict.Protected) && daemon.systemWillEnd(theirs)
	}
}

// systemWillEnd reports whether this is the status of the system's daemon, which is on its way to ending the process.
func (s *Status) systemWillEnd(p *Process) bool {
	if s.Daemon == nil || !s.Daemon.System || s.Daemon.DryRun || p.Countdown == nil {
		return false
	}
	return p.Verdict == string(verdict.Orphaned) && p.Action == string(rules.Terminate) && p.Countdown.Phase == PhaseGrace
}

// same reports whether two statuses mean the same process, and not one that has reused the pid. It compares their ages.
func (s *Status) same(ours Subject, other *Status, theirs Subject) bool {
	// The tolerance is in seconds. It is needed because an age is read some time before its status gets its time.
	const tolerance = 30
	return ours.PID == theirs.PID && ours.AgeSeconds-theirs.AgeSeconds > s.Time.Sub(other.Time).Seconds()-tolerance
}
