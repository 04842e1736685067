package policy

import (
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

// KeptBy names the kind of setting that keeps reaperd from a process. It is empty if none does.
type KeptBy string

// The kinds of setting. A setting that cannot be evaluated keeps the process too.
const (
	// KeptByProtect is an entry of protect, or REAPERD_PROTECT.
	KeptByProtect KeptBy = "protect"
	KeptByOnly    KeptBy = "only"
)

// describeShell is for `reaperd exec`, which pauses a script while an update runs below it. The shell's verdict cannot
// say whether the user allows that, since the update spares it before any setting is looked at.
func (l *look) describeShell(f *Finding, p *table.Process, member *runs.Member) {
	if !l.CommandExited || !p.Shell || p.Match != nil || member == nil || member.Tie != runs.OfCommand {
		return
	}
	f.Shell = true
	subject := verdict.SubjectOf(l.table, p, member.Labels, runs.ExecTool)
	switch {
	case verdict.NoOptOut(l.table, p).Result != verdict.Holds, verdict.NotProtected(l.table, subject).Result != verdict.Holds:
		f.KeptBy = KeptByProtect
	case verdict.WithinOnly(l.table, subject).Result != verdict.Holds:
		f.KeptBy = KeptByOnly
	}
}
