package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
)

// InspectionWarning is said before the question whether to go ahead. Port zero means that the kernel chooses it.
func InspectionWarning(pid int, port uint16) string {
	where := "a loopback port"
	if port != 0 {
		where = fmt.Sprint("loopback port ", port)
	}
	return fmt.Sprintf("reaperd will send SIGUSR1 to process %d, which opens Node's inspector on %s for a few seconds. "+
		"Meanwhile any user of this machine can run code in that program and read its secrets.", pid, where)
}

// answers words what the program said of itself.
func (d diagnosis) answers() []finding {
	found := d.Inspection
	if found == nil || found.Error != "" {
		return nil
	}
	if found.Running != nil {
		return []finding{{text: "It is running this code:", items: []string{d.place(found.Running)}}}
	}
	findings := d.waitingResources()
	if len(found.Holders) > 0 {
		findings = append(findings, finding{text: "These keep it from exiting:", items: d.holders()})
	}
	if len(findings) == 0 {
		return []finding{findingf("It has no timer or server of its own, so it waits for a reply or for a child.")}
	}
	return findings
}

func (d diagnosis) waitingResources() []finding {
	sent := finding{text: "It has sent these resources to Pulumi, and has had no answer:"}
	unsent := finding{text: "These resources wait for inputs that never come. They need each other, or a promise that never resolves:"}
	for _, resource := range d.Inspection.Resources {
		item := fmt.Sprintf("%s %q", resource.Type, resource.Name)
		if resource.Place != nil {
			item += " at " + d.place(resource.Place)
		}
		if resource.WaitsFor == "engine" {
			sent.items = append(sent.items, item)
		} else {
			unsent.items = append(unsent.items, item)
		}
	}
	if len(sent.items) > 0 {
		unsent.text = "These resources wait for their inputs:" // which the engine's answer may bring
	}
	return slices.DeleteFunc([]finding{sent, unsent}, func(f finding) bool { return len(f.items) == 0 })
}

// holders lists those in the user's own code first.
func (d diagnosis) holders() []string {
	var own, others []string
	for _, holder := range d.Inspection.Holders {
		item := holderKind(holder)
		if holder.Place != nil && holder.Kind == "timer" {
			item += ", with the callback " + d.place(holder.Place) // The place is not that of the call which set it.
		} else if holder.Place != nil {
			item += ": " + d.place(holder.Place)
		}
		switch {
		case slices.Contains(own, item), slices.Contains(others, item):
		case holder.Place != nil && !holder.Place.Library:
			own = append(own, item)
		default:
			others = append(others, item)
		}
	}
	return append(own, others...)
}

var holderKinds = map[string]string{
	"timer": "a timer", "server": "a server", "connection": "a connection", "watcher": "a file watcher", "worker": "a worker thread",
}

func holderKind(holder report.Holder) string {
	switch {
	case holder.Kind == "timer" && holder.EverySeconds > 0:
		return "a timer that fires every " + time.Duration(holder.EverySeconds*float64(time.Second)).String()
	case holder.Kind == "timer" && holder.Place == nil:
		return "a timer that a promise waits for"
	case holder.Kind == "server" && holder.Port != 0:
		return fmt.Sprint("a server on port ", holder.Port)
	case holder.Kind == "connection" && holder.Port != 0:
		return fmt.Sprint("a connection to port ", holder.Port)
	case holder.Kind == "child":
		return fmt.Sprint("the child ", holder.PID)
	}
	return cmp.Or(holderKinds[holder.Kind], "an open handle")
}

func (d diagnosis) place(p *report.Place) string {
	position := fmt.Sprintf("%s:%d", d.shortPath(p.File), p.Line)
	if p.Function == "" {
		return position
	}
	return p.Function + " at " + position
}

// shortPath is relative to the run's folder, for a file within that.
func (d diagnosis) shortPath(file string) string {
	return strings.TrimPrefix(file, d.Run.Directory+"/")
}

func (d diagnosis) inspectionNotes() []Note {
	found := d.Inspection
	if found == nil {
		return nil
	}
	var notes []Note
	if found.Refused {
		notes = append(notes, Note{Text: sentence("--inspect was refused, and no signal was sent: " + found.Error)})
	} else if found.Error != "" {
		notes = append(notes, Note{Text: sentence("--inspect did not succeed: " + found.Error)})
	}
	switch {
	case found.PortOpen:
		notes = append(notes, notef("The inspector's port is still open. A helper (pid %d) closes it as soon as the program responds.", found.CloserPID))
	case found.CloserPID != 0:
		notes = append(notes, notef("The inspector's port is closed, but Node may open it when it returns to its event loop. "+
			"A helper (pid %d) stays to close it then, and ends with the program.", found.CloserPID))
	}
	return notes
}
