package updates

import (
	"slices"
	"strings"

	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Blockers are the processes that an update may be waiting for. One look shows them, however briefly it has waited.
type Blockers struct {
	// Asking is a process that the kernel stopped with its process group, as happens to a program that asks for a
	// password in the background.
	Asking *table.Process
	// Nested is a CLI that the update runs: another tool's, or that of another update.
	Nested *table.Process
	// Helper is a child that the driver started to build a part of the update. It may be dead.
	Helper *table.Process
	// HelperFile is the user's file that the helper loaded, if a look saw the helper alive.
	HelperFile string
	// HelperCause names what most often makes such a helper die. It is set if this one has.
	HelperCause string
}

// helperFiles remembers what each of the driver's helpers loads, since a dead one has no arguments.
type helperFiles map[proc.ID]string

func (a *assessment) findBlockers() {
	a.Asking = a.findAsking()
	at := slices.IndexFunc(a.Members, func(p *table.Process) bool { return p.Engine != nil && !p.Dead() })
	if at >= 0 {
		a.Nested = a.Members[at]
	}
	if !a.isDriven() {
		return
	}
	a.helperFiles = a.readHelperFiles()
	a.Helper = a.buildHelper()
	if a.Helper == nil {
		return
	}
	a.HelperFile = a.helperFiles[a.Helper.ID]
	if a.Helper.Dead() {
		a.HelperCause = a.driver().DeadHelperCause
	}
}

// findAsking returns the deepest process that is stopped together with its parent, in a group other than the CLI's.
//
// The CLI gives each plugin a process group of its own, which is in the background. When sudo or ssh below a plugin turns
// to the terminal, the kernel stops that whole group. Ctrl-Z stops the CLI's group, and a debugger stops one process.
func (a *assessment) findAsking() *table.Process {
	if a.CLI.State == proc.Stopped {
		return nil
	}
	for _, p := range slices.Backward(a.Members) {
		withParent := p.Parent != nil && p.Parent.State == proc.Stopped && p.Parent.Group == p.Group
		if p.State == proc.Stopped && withParent && p.Group != a.CLI.Group {
			return p
		}
	}
	return nil
}

// isJudged reports whether a CLI is assessed as an update of its own. `tofu init` and `pulumi stack output` are not.
func (a *assessment) isJudged(p *table.Process) bool {
	return p.Engine != nil && (a.CheckAll || (isCLI(p) && a.mayRunUpdate(p)))
}

// adoptUnjudged adds the processes below such an unassessed CLI to the members, so that their work counts as this
// update's progress.
func (a *assessment) adoptUnjudged() {
	for i := 0; i < len(a.Members); i++ {
		nested := a.Members[i]
		if nested.Engine == nil || a.isJudged(nested) {
			continue
		}
		below, err := nested.Descendants()
		if a.unread == nil {
			a.unread = err
		}
		for _, p := range below {
			if !slices.Contains(a.Members, p) {
				a.Members = append(a.Members, p)
			}
		}
	}
}

func (a *assessment) readHelperFiles() helperFiles {
	var files helperFiles
	for _, p := range a.helpers {
		file := a.helperFiles[p.ID]
		if file == "" && p.Parent == a.Owner && !p.Dead() {
			file = a.loadedBy(p)
		}
		if file == "" {
			continue
		}
		if files == nil {
			files = helperFiles{}
		}
		files[p.ID] = file
	}
	return files
}

// loadedBy returns the argument that follows the driver's loader script, if the process runs that.
func (a *assessment) loadedBy(p *table.Process) string {
	loader := a.driver().HelperScript
	args, _ := a.Args(p.PID) // the file only adds to a report
	at := slices.IndexFunc(args, func(arg string) bool { return strings.HasSuffix(arg, loader) })
	if loader == "" || at < 0 || at+1 == len(args) {
		return ""
	}
	return args[at+1]
}
