package view

import "github.com/reaperd/reaperd/internal/view/terminal"

// PrintConfigCheck says that the policy is valid. The file is empty if the defaults apply.
func PrintConfigCheck(p *terminal.Printer, file, stateDir string, dryRun bool) {
	verdict := file + " is valid"
	if file == "" {
		verdict = "There is no config file, so the built-in defaults apply"
	}
	if dryRun {
		verdict += " (dry_run is on: nothing is signalled)"
	}
	p.Linef("%s.", verdict)
	p.Linef("State folder: %s", stateDir)
}

// PrintConfigWritten names a new policy file. hides is the file that is no longer read because of it, or empty.
func PrintConfigWritten(p *terminal.Printer, file, hides string) {
	p.Linef("Wrote %s", file)
	if hides != "" {
		p.Linef("It takes the place of %s for you: copy what you need from there, above all protect and only.", hides)
	}
}
