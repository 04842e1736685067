package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

// mostListed keeps a diagnosis to one screen. The JSON has the rest.
const mostListed = 10

// diagnosis is a report.Diagnosis in words.
type diagnosis struct {
	Reader
	*report.Diagnosis
}

// finding is a sentence, and the items that it leads up to.
type finding struct {
	text  string
	items []string
}

func findingf(format string, args ...any) finding { return finding{text: fmt.Sprintf(format, args...)} }

// PrintDiagnosis writes what a run is stuck on, the processes that show it, and what to do next.
func (r Reader) PrintDiagnosis(p *terminal.Printer, found *report.Diagnosis) {
	d := diagnosis{Reader: r, Diagnosis: found}
	d.printHeading(p)
	for _, f := range slices.Concat(d.cause(), d.answers(), d.background()) {
		p.Textf("%s", f.text)
		for _, item := range f.items[:min(len(f.items), mostListed)] {
			p.Flow(indent, "", terminal.Span{Text: item, Tone: terminal.Strong})
		}
		if len(f.items) > mostListed {
			p.Linef("%sand %d more", indent, len(f.items)-mostListed)
		}
	}
	p.Linef("")
	d.printProcesses(p)
	notes := d.nextSteps()
	if len(notes) > 0 {
		p.Linef("")
		PrintNotes(p, notes...)
	}
}

func (d diagnosis) printHeading(p *terminal.Printer) {
	block := d.block(d.Run.ID, d.Run, d.Run.Tool)
	block.State = "orphaned"
	if d.Update != nil {
		block.Operation = strings.TrimSpace(Executable(d.Update.Executable) + " " + d.Update.Operation)
		block.State, _ = updateState(d.Update)
	}
	p.Flow("", "  ", terminal.Span{Text: block.Title, Tone: terminal.Strong}, terminal.Span{Text: block.Operation},
		terminal.Span{Text: block.State}, terminal.Span{Text: block.Directory})
	p.Linef("")
}

func (d diagnosis) process(pid int) report.Watched {
	for _, w := range d.Processes {
		if w.PID == pid {
			return w
		}
	}
	return report.Watched{}
}

// name starts a sentence about a process.
func (d diagnosis) name(pid int) string {
	w := d.process(pid)
	if w.Descendant || w.Rule == "" {
		return childName(report.Child{PID: pid, Executable: w.Executable})
	}
	return fmt.Sprintf("The %s (%d)", What(w.Subject), pid)
}

func childName(c report.Child) string { return fmt.Sprintf("%s (%d)", Executable(c.Executable), c.PID) }

func (d diagnosis) cause() []finding {
	w := d.process(d.PID)
	name := d.name(d.PID)
	switch d.Cause {
	case report.CauseClosedPipe:
		return []finding{findingf("%s keeps writing to a closed pipe, at %s of a core. The pulumi that read that pipe is gone. "+
			"Each write fails, and the error is logged with another write.", name, percent(w.CPUCores))}
	case report.CausePrompt:
		return []finding{findingf("Pulumi is waiting for an answer on its terminal.")}
	case report.CausePassword:
		return []finding{
			findingf("%s seems to be asking for a password. It runs in the background, so the kernel stopped it, "+
				"and its plugin with it, when it turned to the terminal.", childName(*d.Update.Asking)),
			findingf("Let it log in without a terminal: with an SSH agent, a known host key, or a rule for `sudo -n`."),
		}
	case report.CauseStopped:
		return []finding{findingf("%s is stopped, as by Ctrl-Z or a debugger.", name)}
	case report.CauseDeadHelper:
		return d.deadHelper()
	case report.CauseProgress:
		return []finding{findingf("It is not idle: a step or a process began or ended in the last %s.", d.watched())}
	case report.CauseBusy:
		return []finding{findingf("%s is computing without a pause, at %s of a core.", name, percent(w.CPUCores))}
	case report.CauseNested:
		return []finding{findingf("The deploy runs %s, which has not exited.", childName(*d.Update.Nested))}
	case report.CausePending:
		return []finding{findingf("The deploy waits for a provider.")}
	case report.CauseOwner:
		return []finding{d.waitForOwner()}
	case report.CauseHolding:
		if d.Inspection != nil && len(d.Inspection.Holders) > 0 {
			return d.idleProgram() // The program's own answer lists what it holds, with the lines.
		}
		return []finding{{text: name + " is idle, but has not exited. It still holds:", items: holdings(w)}}
	case report.CauseIdle:
		return d.idleProgram()
	case report.CauseEngine:
		if d.Update.Owner != nil {
			return []finding{findingf("No program runs below pulumi, so it waits for %s, a plugin or its backend.", childName(*d.Update.Owner))}
		}
		return []finding{findingf("No program runs below pulumi, so it waits for a plugin or its backend.")}
	}
	return []finding{findingf("What started these processes is gone. None of them kept busy in the %s that reaperd watched, "+
		"but a process that is waiting for an answer looks the same as one that has finished.", d.watched())}
}

func (d diagnosis) deadHelper() []finding {
	helper := d.Update.Helper
	owner := childName(*d.Update.Owner)
	findings := []finding{findingf("The deploy waits for %s, which will never answer: its helper %s has died.", owner, childName(helper.Child))}
	if helper.File != "" {
		return append(findings, finding{text: "The helper was loading this file:", items: []string{d.shortPath(helper.File)}})
	}
	return append(findings, findingf("The usual cause is %s.", helper.UsualCause))
}

func (d diagnosis) waitForOwner() finding {
	wait := fmt.Sprintf("%s waits for an answer from %s", d.name(d.PID), childName(*d.Update.Owner))
	helper := d.Update.Helper
	switch {
	case helper == nil:
		return findingf("%s.", wait)
	case helper.File == "":
		return findingf("%s, which is building with %s.", wait, childName(helper.Child))
	default:
		return findingf("%s, which is building with %s.", wait, d.shortPath(helper.File))
	}
}

func (d diagnosis) idleProgram() []finding {
	findings := []finding{findingf("%s is idle, but has not exited.", d.name(d.PID))}
	if len(d.answers()) > 0 {
		return findings
	}
	// The state lists a provider's changes as pending operations, but not its look-ups.
	providersWork := "look something up"
	if d.PendingUnknown != "" {
		providersWork = "answer"
	}
	return append(findings, findingf("It has no child process, server or connection open. The likely cause is a forgotten timer. "+
		"Less often, the program is waiting for a provider to %s, or two resources each wait for an output of the other.", providersWork))
}

// background gives the facts that bear on any cause.
func (d diagnosis) background() []finding {
	var findings []finding
	if d.PendingOperations > 0 {
		pending := findingf("%s pending:", terminal.Count(d.PendingOperations, "operation is", "operations are"))
		for _, operation := range d.Pending {
			pending.items = append(pending.items, fmt.Sprintf("%s %s %q", operation.Operation, operation.Type, operation.Name))
		}
		findings = append(findings, pending)
	}
	if d.Cause == report.CausePending {
		findings = append(findings, findingf("Your cloud may only be slow, so look at what is pending in its console first."))
	}
	if slices.Contains([]report.Cause{report.CauseHolding, report.CauseIdle, report.CauseEngine}, d.Cause) {
		findings = append(findings, d.nothingElse())
	}
	if d.Update != nil && d.Update.Abandoned != "" {
		findings = append(findings, finding{text: sentence(d.Update.Abandoned)})
	}
	return append(findings, d.unfinishedWork()...)
}

// unfinishedWork warns of what a crashed deploy may still be doing, however quiet its processes are.
func (d diagnosis) unfinishedWork() []finding {
	if d.Update != nil {
		return nil
	}
	var findings []finding
	if slices.ContainsFunc(d.Processes, func(w report.Watched) bool { return w.Role == "provider" }) {
		findings = append(findings, findingf("A provider may still be finishing a call to your cloud, even if it uses no CPU."))
	}
	// A working child is protected. A diagnosis does not say which guard protects a process, so this covers them all.
	spared := findingf("reaperd leaves these alone, and they may still be at work:")
	for _, w := range d.Processes {
		if w.Verdict == string(verdict.Protected) {
			spared.items = append(spared.items, childName(report.Child{PID: w.PID, Executable: w.Executable}))
		}
	}
	if d.Run.Tool != "" && len(spared.items) > 0 {
		findings = append(findings, spared)
	}
	return findings
}

func (d diagnosis) nothingElse() finding {
	text := fmt.Sprintf("No process started, exited or kept busy in the %s that reaperd watched.", d.watched())
	switch {
	case d.PendingUnknown != "":
		text += " Whether an operation is pending is not known: " + d.PendingUnknown + "."
	case d.PendingOperations == 0 && !d.LastStep.IsZero():
		text += fmt.Sprintf(" No operation is pending, and the state last changed %s ago.", d.since(d.LastStep))
	}
	return finding{text: text}
}

func (d diagnosis) watched() string { return terminal.Duration(d.WatchedSeconds) }

func percent(cores float64) string { return fmt.Sprintf("%.0f%%", 100*cores) }

func holdings(w report.Watched) []string {
	var held []string
	for _, child := range w.Children {
		held = append(held, "the child "+childName(child))
	}
	for _, port := range w.Listens {
		held = append(held, fmt.Sprint("a server on port ", port))
	}
	return append(held, connections(w)...)
}

// connections says once what a pool holds many of.
func connections(w report.Watched) []string {
	var distinct []report.Connection
	counts := map[report.Connection]int{}
	for _, c := range w.Connections {
		if counts[c] == 0 {
			distinct = append(distinct, c)
		}
		counts[c]++
	}
	words := make([]string, len(distinct))
	for i, c := range distinct {
		words[i] = "a connection to " + c.Peer
		if counts[c] > 1 {
			words[i] = fmt.Sprintf("%d connections to %s", counts[c], c.Peer)
		}
		if c.Traffic != "" {
			words[i] += " (" + c.Traffic + ")"
		}
	}
	return words
}

func (d diagnosis) printProcesses(p *terminal.Printer) {
	rows := make([]Row, len(d.Processes))
	childDepth := map[int]int{}
	for i, w := range d.Processes {
		rows[i].Depth = childDepth[w.PPID]
		childDepth[w.PID] = rows[i].Depth + 1
	}
	table := terminal.Table{Indent: indent}
	table.Row("PID", "WHAT", "CPU", "MEM", "NOTES")
	for i, w := range d.Processes {
		table.Row(strconv.Itoa(w.PID), branch(rows, i)+What(w.Subject), percent(w.CPUCores), terminal.Bytes(w.MemoryBytes), d.remarks(w))
	}
	p.Rows(&table, 0, len(d.Processes)+1)
}

// remarks leaves out what the cause has listed.
func (d diagnosis) remarks(w report.Watched) string {
	var remarks []string
	if w.Stopped {
		remarks = append(remarks, "stopped")
	}
	if w.OutputLost {
		remarks = append(remarks, "its output has no reader")
	}
	if d.Cause != report.CauseHolding || w.PID != d.PID {
		w.Children = nil // the tree shows them
		remarks = append(remarks, holdings(w)...)
	}
	if w.Unreadable != "" {
		remarks = append(remarks, "its sockets cannot be read ("+w.Unreadable+")")
	}
	return strings.Join(remarks, "; ")
}

func (d diagnosis) nextSteps() []Note {
	sudo := d.sudo(d.Run.UID)
	notes := d.inspectionNotes()
	wouldHelp := slices.Contains([]report.Cause{report.CauseProgress, report.CauseBusy, report.CauseHolding, report.CauseIdle}, d.Cause)
	switch {
	case d.Inspection != nil, d.Askable == 0, !wouldHelp, d.Cause == report.CauseBusy && d.PID != d.Askable:
	case d.Refusal != "":
		notes = append(notes, Note{Text: sentence("--inspect, which names the file and line, cannot be used here: " + d.Refusal)})
	default:
		notes = append(notes, Note{Text: "For the file and line:", Command: sudo + d.command("diagnose", strconv.Itoa(d.Askable), "--inspect")})
	}
	switch {
	case len(d.unfinishedWork()) > 0:
		notes = append(notes, Note{Text: "Before you end any of them, see what to wait for:", Command: sudo + d.command("recover")})
	case d.Update == nil:
		notes = append(notes, Note{Text: "To see what reaperd would end:", Command: sudo + d.command("scan")})
	case d.Update.Interrupted && d.Cause == report.CauseProgress:
		// A second signal would abandon the work that has just been seen to go on.
		notes = append(notes, Note{
			Text:    "It has been interrupted, and is still active, so give it time. If it never ends, this says how to stop it:",
			Command: sudo + d.command("scan"),
		})
	case d.Update.Interrupted:
		notes = append(notes, d.nextStep(d.Update)...)
	case d.Cause != report.CauseProgress && d.Cause != report.CausePrompt && d.Cause != report.CauseStopped:
		notes = append(notes, d.howToCancel()...)
	}
	return notes
}

// howToCancel warns of a second signal, because reaperd cannot see a Ctrl-C. A preview has no work in flight to lose.
func (d diagnosis) howToCancel() []Note {
	interrupt := d.sudo(d.Run.UID) + d.command("interrupt", strconv.Itoa(d.Update.PID))
	if d.Update.Operation == "preview" {
		return []Note{{Text: "To cancel the preview:", Command: interrupt}}
	}
	return []Note{
		notef("If someone has already pressed Ctrl-C, do not cancel again: a second SIGINT makes Pulumi abandon work in flight."),
		{Text: "Otherwise, to cancel the deploy:", Command: interrupt},
	}
}

// diagnoseNote points from a list of runs to the command, for the most urgent update among them.
func (o overview) diagnoseNote() []Note {
	at := slices.IndexFunc(o.runs, func(d run) bool { return d.group.Update != nil && d.concern != prompting })
	if at < 0 {
		return nil
	}
	g := o.runs[at].group
	u := g.Update
	name := cmp.Or(terminal.Stack(g.Run.Project, g.Run.Stack), "a deploy")
	text := "If " + name + " seems stuck:"
	if isStalled(u) {
		text = "To see what " + name + " is waiting for:"
	}
	return []Note{{Text: text, Command: o.sudo(u.UID) + o.command("diagnose", strconv.Itoa(u.PID))}}
}
