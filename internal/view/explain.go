package view

import (
	"errors"
	"fmt"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan"
)

// Case is what is known about one process.
type Case struct {
	Process scan.Process
	Policy  *policy.Policy
	// Findings come from a look that was asked to explain the process.
	Findings policy.Findings
	// Daemon is the running daemon's status, or nil.
	Daemon *report.Status
}

// ReadProcess returns the process to explain, or says why there is nothing to explain.
func ReadProcess(snapshot *scan.Snapshot, pid int) (scan.Process, error) {
	process, err := snapshot.Process(pid)
	if errors.Is(err, scan.ErrGone) {
		return process, fmt.Errorf("there is no process %d; `reaperd history` shows the ones that reaperd ended", pid)
	}
	if err == nil {
		// A zombie's arguments are gone, and it can be explained all the same.
		if _, argsErr := snapshot.Args(pid); !errors.Is(argsErr, scan.ErrGone) {
			err = argsErr
		}
	}
	if err != nil {
		return process, fmt.Errorf("process %d cannot be read, so it is spared: %w", pid, err)
	}
	return process, nil
}

// Explain puts the case into words.
func (c Case) Explain() report.Explanation {
	pid := c.Process.PID
	status := report.NewStatus(c.Findings, 0)
	if c.Daemon != nil {
		status.Learn(c.Daemon)
	}
	e := report.Explanation{Schema: report.Schema, LiveUpdate: status.UpdateOf(pid), Daemon: status.Daemon}
	match := report.Condition{Name: "match", Result: string(policy.Fails)}
	switch process := status.Process(pid); {
	case process != nil:
		e.Process = *process
		match.Evidence = "no rule matches it"
		if process.Rule != "" {
			match.Result, match.Evidence = string(policy.Holds), "it matches the rule "+process.Rule
			if process.Descendant {
				match.Evidence = "it follows the rule " + process.Rule + " of a process above it"
			}
		}
	case e.LiveUpdate != nil:
		u := e.LiveUpdate
		e.Process = report.Process{Subject: u.Subject, Verdict: u.Verdict, Reason: u.Reason, Update: pid}
		match.Evidence = "it is a Pulumi CLI, which no rule can match, with or without a parent"
	case c.Findings.Engine != nil:
		e.Process = c.partOfEngine()
		match.Evidence = e.Reason
	default:
		subject := report.NewSubject(&policy.Finding{Process: c.Process, Owner: c.Process.ID, Executable: c.Process.Name})
		match.Evidence = "no rule matches it, and it is in no orphan's tree"
		e.Process = report.Process{Subject: subject, Verdict: report.Unmatched, Reason: match.Evidence}
		e.Settings = append(e.Settings, "add an entry to rules that matches it and names a proof")
	}
	e.Conditions = append(e.Conditions, match)
	c.addConditions(&e)
	e.Next = c.next(&e)
	return e
}

// partOfEngine describes an engine that runs no update which reaperd follows, or a plain process below one.
func (c Case) partOfEngine() report.Process {
	engine := c.Findings.Engine
	part := *engine
	reason := "it is an engine, and is never ended, with or without a parent"
	if engine.Process.PID != c.Process.PID {
		part = policy.Finding{Process: c.Process, Owner: engine.Owner, Executable: c.Process.Name}
		reason = fmt.Sprintf("it runs below the engine %s (%d), and is never ended while that lives", engine.Executable, engine.Process.PID)
	}
	return report.Process{Subject: report.NewSubject(&part), Verdict: string(policy.Live), Reason: reason}
}

func (c Case) addConditions(e *report.Explanation) {
	// A setting for a process of a live engine would read as advice to get it killed.
	belowEngine := e.LiveUpdate != nil || (c.Findings.Engine != nil && c.Findings.Engine.Process.PID != e.PID)
	for _, f := range c.Findings.Processes {
		if f.Process.PID != e.PID {
			continue
		}
		for _, condition := range f.Conditions {
			e.Conditions = append(e.Conditions,
				report.Condition{Name: condition.Name, Result: string(condition.Result), Evidence: condition.Evidence})
			if condition.Setting != "" && !belowEngine {
				e.Settings = append(e.Settings, condition.Setting)
			}
		}
	}
	if e.Verdict == string(policy.Orphaned) && e.Advice != "" {
		e.Settings = append(e.Settings, e.Advice)
	} else if e.Rule != "" && e.Action != string(policy.Terminate) && !e.Advisory && !belowEngine {
		e.Settings = append(e.Settings, "set action: terminate for the rule "+e.Rule)
	}
}

func (c Case) next(e *report.Explanation) string {
	if c.Daemon != nil {
		// The daemon has its own policy and privileges, and has seen parents change and trees break up.
		if theirs := c.Daemon.Process(e.PID); theirs != nil && theirs.Verdict == string(policy.Orphaned) && e.Countdown == nil {
			return fmt.Sprintf("At its last scan the daemon found it orphaned (%s). %s", theirs.Reason, c.nextForOrphan(e, theirs))
		}
	}
	switch policy.Verdict(e.Verdict) {
	case policy.Orphaned:
		return c.nextForOrphan(e, &e.Process)
	case policy.Stalled:
		return "It is never ended. " + nextForStall(e.LiveUpdate)
	case policy.Zombie:
		return "Nothing: no signal can remove a zombie. It goes when its parent collects it or exits."
	case policy.Unknown:
		return "Nothing: what is in doubt is spared."
	case policy.Protected:
		return "Nothing, for as long as the guard holds."
	default:
		return "Nothing: it will not be signalled."
	}
}

func nextForStall(u *report.Update) string {
	switch {
	case u == nil || u.Interrupted:
		return "The update has had its one SIGINT."
	case u.NotInterruptible != "":
		return "The update cannot be interrupted."
	}
	return "Only an interrupt signals the update: one SIGINT, to its CLI."
}

func (c Case) nextForOrphan(e *report.Explanation, orphan *report.Process) string {
	dryRun := c.Policy.DryRun
	if e.Daemon != nil {
		dryRun = e.Daemon.DryRun
	}
	grace := terminal.Duration(orphan.GraceSeconds)
	sequence := fmt.Sprintf("SIGTERM, then SIGKILL after %s", terminal.Duration(c.Policy.TermTimeout.Seconds()))
	switch {
	case orphan.Action != string(policy.Terminate):
		return "Nothing: the action of its rule is " + orphan.Action + "."
	case dryRun:
		e.Settings = append(e.Settings, "set dry_run: false, and run without --dry-run")
		return "Nothing: this is a dry run. Otherwise it would get " + sequence + ", once its grace of " + grace + " has passed."
	case e.Daemon == nil:
		command := "reaperd reap"
		if orphan.GraceSeconds > report.LongGraceSeconds {
			command += " --now"
		}
		return fmt.Sprintf("No daemon is running; one would end it after a grace of %s. `%s %d` ends it now: %s.",
			grace, command, orphan.PID, sequence)
	case orphan.Countdown == nil:
		return "Once the daemon finds it orphaned too, and after a grace of " + grace + ", it gets " + sequence + "."
	}
	switch orphan.Countdown.Phase {
	case report.PhaseRateLimited:
		e.Settings = append(e.Settings, "raise max_kills_per_minute")
		return "It waits for the rate limit, and then gets " + sequence + "."
	case report.PhaseBlocked:
		return "Nothing, until the daemon's self-test passes; see `reaperd doctor`."
	case report.PhaseSignalled:
		return "It has been signalled, and the daemon waits for it to go."
	case report.PhaseFailed:
		return "The daemon could not end it; `reaperd history` says why."
	default:
		return fmt.Sprintf("In %s, when its grace of %s has passed, it gets %s.",
			terminal.Duration(orphan.Countdown.RemainingSeconds), grace, sequence)
	}
}
