package terminal

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy"
)

// What says in a few words what a process is.
func What(s report.Subject) string {
	if s.Descendant || s.Rule == "" {
		return s.Executable
	}
	kind, builtIn := strings.CutPrefix(s.Rule, "pulumi-")
	if !builtIn {
		return s.Rule
	}
	if name, native := strings.CutPrefix(s.Executable, "pulumi-resource-"); native {
		kind += " " + name
	}
	return strings.Replace(kind, "-", " ", 1)
}

// Trees writes the processes as trees, each update below its CLI.
func (p *Printer) Trees(processes []report.Process, updates []report.Update) {
	var table Table
	table.Row("PID", "VERDICT", "WHAT", "STACK", "AGE", "CPU", "MEM", "WHY")
	row := func(s report.Subject, verdict, what, stack, why string) {
		table.Row(strconv.Itoa(s.PID), verdict, what, stack, Duration(s.AgeSeconds),
			fmt.Sprintf("%.0f%%", 100*s.CPUCores), Bytes(s.MemoryBytes), why)
	}
	members := func(update int) {
		for i, process := range processes {
			if process.Update != update {
				continue
			}
			stack := Stack(process.Project, process.Stack)
			if process.Descendant {
				stack = ""
			}
			row(process.Subject, process.Verdict, branch(processes, i)+What(process.Subject), stack,
				process.Reason+countdownNote(process.Countdown))
		}
	}
	members(0)
	for _, u := range updates {
		row(u.Subject, u.Verdict, strings.TrimSpace(u.Executable+" "+u.Operation), Stack(u.Project, u.Stack), u.Reason)
		members(u.PID)
	}
	p.Table(&table)
}

// branch draws the lines to the left of an entry in a list that is in tree order.
func branch(processes []report.Process, at int) string {
	const deepest = 8
	continues := func(depth int) bool {
		for _, later := range processes[at+1:] {
			if later.Update != processes[at].Update || later.Depth <= depth {
				return later.Update == processes[at].Update && later.Depth == depth
			}
		}
		return false
	}
	var lines strings.Builder
	own := processes[at].Depth
	for depth := max(1, own-deepest); depth <= own; depth++ {
		switch goesOn := continues(depth); {
		case depth == own && goesOn:
			lines.WriteString("├─ ")
		case depth == own:
			lines.WriteString("└─ ")
		case goesOn:
			lines.WriteString("│  ")
		default:
			lines.WriteString("   ")
		}
	}
	return lines.String()
}

func countdownNote(c *report.Countdown) string {
	if c == nil {
		return ""
	}
	if c.Phase == report.PhaseGrace {
		return " [" + Duration(c.RemainingSeconds) + " of grace left]"
	}
	return " [" + string(c.Phase) + "]"
}

// Status writes the trees, and what they come to.
func (p *Printer) Status(status *report.Status) {
	if len(status.Processes)+len(status.Updates) == 0 {
		p.Linef("All clean: no orphans, and no Pulumi process is running.")
		p.Blind(status)
		return
	}
	p.Trees(status.Processes, status.Updates)
	p.Linef("")
	p.orphanTotals(status.Processes)
	p.Blind(status)
	for i := range status.Updates {
		p.Stall(&status.Updates[i])
	}
	if status.Daemon == nil && len(status.Updates) > 0 {
		p.Linef(NoDaemonNote)
	}
}

// NoDaemonNote tells why no update is shown as stalled.
const NoDaemonNote = "No daemon is running, so a stalled update cannot be told from a live one: that takes watching over time."

func (p *Printer) orphanTotals(processes []report.Process) {
	var orphans, prompt int
	var memory uint64
	var cores float64
	var slow bool
	for _, process := range processes {
		if process.Verdict != string(policy.Orphaned) {
			continue
		}
		orphans, memory, cores = orphans+1, memory+process.MemoryBytes, cores+process.CPUCores
		if process.Action == string(policy.Terminate) {
			prompt++
			slow = slow || process.GraceSeconds > report.LongGraceSeconds
		}
	}
	if orphans == 0 {
		p.Linef("No orphans.")
		return
	}
	command, them := "`reaperd reap`", "them"
	if slow {
		command = "`reaperd reap --now`"
	}
	if orphans == 1 {
		them = "it"
	}
	cure := command + " ends " + them
	if prompt == 0 {
		cure = "The rules only report " + them
	} else if prompt < orphans {
		cure = fmt.Sprintf("%s ends %d of them", command, prompt)
	}
	p.Linef("%s %s and %.1f cores. %s; `reaperd explain PID` shows the proof.",
		Count(orphans, "orphan holds", "orphans hold"), Bytes(memory), cores, cure)
}

// Blind says how many processes could not be judged.
func (p *Printer) Blind(status *report.Status) {
	hint := ""
	if os.Geteuid() != 0 {
		hint = " Judging other users' processes needs root."
	}
	if unknown := status.Unknown() + status.Unreadable; unknown > 0 {
		p.Linef("%s could not be judged, and will be spared.%s", Count(unknown, "process", "processes"), hint)
	}
}

// Stall says what is known of a stalled update and what to do. For any other it writes nothing.
func (p *Printer) Stall(u *report.Update) {
	if u.Verdict != string(policy.Stalled) {
		return
	}
	p.Linef("The update of CLI %d has been idle for %s. That it hangs is a suspicion, not a proof.", u.PID, Duration(u.IdleSeconds))
	if len(u.Holding) > 0 {
		p.Linef("  Its program still holds %s, a likely cause.", report.ListChildren(u.Holding))
	}
	if u.Interrupted {
		p.Linef("  It has had its one SIGINT, and reaperd sends no other.")
	} else {
		p.Linef("  `reaperd interrupt %d` cancels it cleanly.", u.PID)
	}
}
