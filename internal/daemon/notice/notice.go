// Package notice tells a person what the daemon did or found: on the desktop, and through a command of their own.
// There is one notice for each run and event, and no notifier can hold up a scan.
package notice

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy/rules"
)

// Schema is the version of Notice.
const Schema = 1

// Event is what a notice is about.
type Event string

// The events of a run.
const (
	Cleaned   Event = "cleaned"
	Stalled   Event = "stalled"
	Abandoned Event = "abandoned"
	Failed    Event = "failed"
	// LeftRunning is a child of a crashed run that is still working after the providers' grace.
	LeftRunning Event = "left_running"
)

// The events that belong to no one run.
const (
	Summary Event = "summary"
	Test    Event = "test"
)

// Notice is the line of JSON that the command gets. Fields may be added; none may change.
type Notice struct {
	Schema    int       `json:"schema"`
	Event     Event     `json:"event"`
	Time      time.Time `json:"time"`
	Host      string    `json:"host"`
	Project   string    `json:"project"`
	Stack     string    `json:"stack"`
	Directory string    `json:"directory"`
	// Text is for a person. Its control characters are escaped, and no command that it suggests contains text from
	// another process.
	Text          string `json:"text"`
	NeedsRecovery bool   `json:"needs_recovery,omitempty"`
	// Counts says how many of each event a summary stands for.
	Counts map[Event]int `json:"counts,omitempty"`
}

func newNotice(event Event, text string, needsRecovery bool) Notice {
	if needsRecovery {
		text += " Before the next deploy, run: reaperd recover"
	}
	host, _ := os.Hostname()
	return Notice{
		Schema: Schema, Event: event, Time: time.Now().UTC(), Host: host, Text: terminal.Escape(text), NeedsRecovery: needsRecovery,
	}
}

// occurrence is an event of one run whose notice has not been sent yet.
type occurrence struct {
	event Event
	// subject is the first process that it was about, with its run's labels.
	subject report.Subject
	// crashed names the command that crashed, such as "`pulumi up`". It is empty if the run is not known to have crashed.
	crashed string
	// detail ends the notice's sentence. The notice for Cleaned gives processes and memory instead.
	detail    string
	processes int
	memory    uint64
	// notOnlyHosts is set once it is about a process other than a language host.
	notOnlyHosts bool
}

func (o *occurrence) name() string {
	s := &o.subject
	return cmp.Or(terminal.Stack(s.Project, s.Stack), s.Directory, s.Executable, fmt.Sprint("pid ", s.PID))
}

func (o *occurrence) notice(needsRecovery, isLocked bool) Notice {
	text := o.name() + ": " + o.detail
	if o.event == Cleaned {
		text = o.name() + ": " + o.describeCleanUp(isLocked)
	}
	n := newNotice(o.event, text, needsRecovery)
	n.Project = o.subject.Project
	n.Stack = o.subject.Stack
	n.Directory = o.subject.Directory
	return n
}

// describeCleanUp starts with the crash and the lock, since a desktop may show only the first line of a notice.
func (o *occurrence) describeCleanUp(isLocked bool) string {
	ended := fmt.Sprintf("reaperd ended %s (%s).", terminal.Count(o.processes, "orphaned process", "orphaned processes"), terminal.Bytes(o.memory))
	switch {
	case isLocked:
		return cmp.Or(o.crashed, "a deploy") + " crashed, and the stack is still locked. " + ended
	case o.crashed != "":
		return o.crashed + " crashed. " + ended
	}
	return ended
}

// crashedCommand names what crashed, or nothing if the run may have ended normally or was no deploy.
func crashedCommand(run *report.Run) string {
	switch {
	case run.State != report.RunCrashed:
		return ""
	case rules.HasUpdates(run.Tool) && run.Operation != "":
		return "`" + run.Tool + " " + run.Operation + "`"
	case rules.HasUpdates(run.Tool) || run.EnginePID != 0:
		return cmp.Or(run.Program, run.Tool)
	}
	return ""
}

func describeStall(u *report.Update) string {
	text := fmt.Sprintf("the deploy has made no progress for %s.", terminal.Duration(u.IdleSeconds))
	switch {
	case u.Interrupted:
		return text + " reaperd has interrupted it."
	case u.Interruptible:
		return text + fmt.Sprintf(" `reaperd diagnose %d` shows why. To cancel it: reaperd interrupt %[1]d", u.PID)
	}
	return text + fmt.Sprintf(" To see what it is waiting for: reaperd diagnose %d", u.PID)
}

func describeWork(p *report.Process) string {
	return fmt.Sprintf("the deploy crashed, but %s (pid %d) is left running because %s. For details: reaperd explain %[2]d",
		p.Executable, p.PID, p.Working)
}

func describeFailure(action *report.Action) string {
	verb := "end"
	if action.Action == "interrupt" {
		verb = "interrupt"
	}
	return fmt.Sprintf("could not %s pid %d: %s.", verb, action.PID, strings.TrimSuffix(cmp.Or(action.Detail, string(action.Failure)), "."))
}

// summarize names the first run of each event, and puts what needs a person first.
func summarize(batch []*occurrence, needsRecovery bool) Notice {
	counts := map[Event]int{}
	first := map[Event]string{}
	for _, o := range batch {
		counts[o.event]++
		first[o.event] = cmp.Or(first[o.event], o.name())
	}
	var parts []string
	for _, event := range []Event{Failed, Stalled, Abandoned, LeftRunning, Cleaned} {
		count := counts[event]
		if count == 1 {
			parts = append(parts, fmt.Sprintf("1 %s (%s)", event, first[event]))
		} else if count > 1 {
			parts = append(parts, fmt.Sprintf("%d %s (%s and %d more)", count, event, first[event], count-1))
		}
	}
	n := newNotice(Summary, "Several things happened: "+strings.Join(parts, ", ")+". See reaperd status.", needsRecovery)
	n.Counts = counts
	return n
}
