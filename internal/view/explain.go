package view

import (
	"errors"
	"fmt"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Case is what is known about one process.
type Case struct {
	Process proc.Process
	Policy  *policy.Policy
	// Findings come from a look that was asked to explain the process.
	Findings policy.Findings
	// Daemon is the running daemon's status, or nil.
	Daemon *report.Status
}

// ReadProcess returns the process to explain, or says why there is nothing to explain.
func ReadProcess(snapshot *scan.Snapshot, pid int) (proc.Process, error) {
	process, err := snapshot.Process(pid)
	if errors.Is(err, proc.ErrGone) {
		return process, fmt.Errorf("there is no process %d; `reaperd history` shows the ones that reaperd ended", pid)
	}
	if err == nil {
		// A zombie's arguments are gone, and it can be explained all the same.
		if _, argsErr := snapshot.Args(pid); !errors.Is(argsErr, proc.ErrGone) {
			err = argsErr
		}
	}
	if err != nil {
		return process, fmt.Errorf("process %d cannot be read, so it is left alone: %w", pid, err)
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
	match := report.Condition{Name: "match", Result: string(verdict.Fails)}
	process := status.Process(pid)
	switch {
	case process != nil:
		e.Process = *process
		e.Operation = operationOf(status, process)
		match.Evidence = "no rule matches it"
		if process.Rule != "" {
			match.Result = string(verdict.Holds)
			match.Evidence = "it matches the rule " + process.Rule
			if process.Descendant {
				match.Evidence = "it follows the rule " + process.Rule + " of a process above it"
			}
		}
	case e.LiveUpdate != nil:
		u := e.LiveUpdate
		e.Process = report.Process{Subject: u.Subject, Verdict: u.Verdict, Reason: u.Reason, Update: pid}
		match.Evidence = "it is pulumi itself, which reaperd never ends"
	case c.Findings.Engine != nil:
		e.Process = c.partOfEngine()
		match.Evidence = e.Reason
	default:
		subject := report.NewSubject(&policy.Finding{Process: c.Process, Owner: c.Process.ID, Executable: c.Process.Name})
		match.Evidence = "no rule matches it, and no orphan started it"
		e.Process = report.Process{Subject: subject, Verdict: report.Unmatched, Reason: match.Evidence}
		e.Settings = append(e.Settings, "add a rule for it to `rules` in the config")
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
	reason := "it is the command that runs a deploy, which reaperd never ends"
	if engine.Process.PID != c.Process.PID {
		part = policy.Finding{Process: c.Process, Owner: engine.Owner, Executable: c.Process.Name}
		reason = fmt.Sprintf("it runs below %s (%d), which is still running", engine.Executable, engine.Process.PID)
	}
	return report.Process{Subject: report.NewSubject(&part), Verdict: string(verdict.Live), Reason: reason}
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
	if e.Verdict == string(verdict.Orphaned) && e.Advice != "" {
		e.Settings = append(e.Settings, e.Advice)
	} else if e.Rule != "" && e.Action != string(rules.Terminate) && !e.Advisory && !belowEngine {
		e.Settings = append(e.Settings, "set action: terminate for the rule "+e.Rule)
	}
}

func (c Case) next(e *report.Explanation) string {
	if c.Daemon != nil {
		// The daemon has its own policy and privileges, and has seen parents change and trees break up.
		theirs := c.Daemon.Process(e.PID)
		if theirs != nil && theirs.Verdict == string(verdict.Orphaned) && e.Countdown == nil {
			return fmt.Sprintf("At its last scan the daemon found it orphaned (%s). %s", theirs.Reason, c.nextForOrphan(e, theirs))
		}
	}
	switch verdict.Verdict(e.Verdict) {
	case verdict.Orphaned:
		return c.nextForOrphan(e, &e.Process)
	case verdict.Stalled:
		return "reaperd never ends a process of a running deploy. " + nextForStall(e.LiveUpdate)
	case verdict.Zombie:
		return "No signal can remove a zombie, and it uses no CPU or memory."
	case verdict.Unknown:
		return "reaperd does not end a process that it is unsure about."
	case verdict.Protected:
		return "reaperd will not end it while that is so."
	default:
		return "reaperd will not end it."
	}
}

func nextForStall(u *report.Update) string {
	switch {
	case u == nil || u.Interrupted:
		return "The deploy has already been interrupted."
	case u.NotInterruptible != "":
		return "The deploy cannot be interrupted."
	}
	return "It can interrupt the deploy, as one Ctrl-C would."
}

func (c Case) nextForOrphan(e *report.Explanation, orphan *report.Process) string {
	dryRun := c.Policy.DryRun
	if e.Daemon != nil {
		dryRun = e.Daemon.DryRun
	}
	grace := terminal.Duration(orphan.GraceSeconds)
	sequence := fmt.Sprintf("SIGTERM, then SIGKILL after %s", terminal.Duration(c.Policy.TermTimeout.Seconds()))
	switch {
	case orphan.Action != string(rules.Terminate):
		return "reaperd will not end it, because the action of its rule is " + orphan.Action + "."
	case dryRun:
		e.Settings = append(e.Settings, "set dry_run: false, and run without --dry-run")
		return "This is a dry run. Otherwise the daemon would wait " + grace + " and end it (" + sequence + ")."
	case e.Daemon == nil:
		command := "reaperd reap"
		if report.IsLongGrace(orphan.GraceSeconds) {
			command += " --now"
		}
		return fmt.Sprintf("No daemon is running; one would end it after %s. To end it now (%s): %s %d", grace, sequence, command, orphan.PID)
	case orphan.Countdown == nil:
		return "The daemon will end it " + grace + " after it finds it orphaned too (" + sequence + ")."
	}
	switch orphan.Countdown.Phase {
	case report.PhaseRateLimited:
		e.Settings = append(e.Settings, "raise max_kills_per_minute")
		return "The daemon will end it as soon as its rate limit allows (" + sequence + ")."
	case report.PhaseBlocked:
		return "The daemon ends nothing until its self-test passes; see `reaperd doctor`."
	case report.PhaseSignalled:
		return "The daemon has told it to exit, and is waiting for that."
	case report.PhaseFailed:
		return "The daemon could not end it; `reaperd history` says why."
	default:
		return fmt.Sprintf("The daemon will end it in %s (%s).", terminal.Duration(orphan.Countdown.RemainingSeconds), sequence)
	}
}
