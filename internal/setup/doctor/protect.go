package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gopkg.in/yaml.v3"

	"github.com/reaperd/reaperd/internal/daemon"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy"
)

const protectCheck = "protect"

// protectEntry holds the two keys of a `protect` entry that many processes do not reveal themselves. For those, reaperd
// needs the daemon's record of the run.
type protectEntry struct{ Project, Stack yaml.Node }

func (e protectEntry) needsRecord() bool { return !e.Project.IsZero() || !e.Stack.IsZero() }

// CheckProtect finds the entries of `protect` that protect more than they name, as an entry does when it cannot be
// evaluated for a process. It uses the daemon's verdicts, or calls look if no daemon answers.
func CheckProtect(ctx context.Context, configFlag string, look func(config.Loaded) (policy.Findings, error)) Findings {
	loaded, err := config.Load(configFlag)
	if err != nil {
		return nil // Examine has said why
	}
	var effective struct{ Protect []protectEntry }
	text, err := loaded.Policy.YAML()
	if err == nil {
		err = yaml.Unmarshal(text, &effective)
	}
	if err == nil && len(effective.Protect) == 0 {
		return nil
	}
	status, daemonErr := daemon.Find(ctx, loaded)
	if err == nil && daemonErr != nil {
		var findings policy.Findings
		findings, err = look(loaded)
		status = report.NewStatus(findings, 0)
	}
	if err != nil {
		return Findings{{Level: Warning, Check: protectCheck, Detail: "it could not be tried: " + err.Error(), Fix: "`reaperd scan` shows what is left alone, and why"}}
	}
	return judgeProtect(effective.Protect, status.Processes, !errors.Is(daemonErr, state.ErrNoDaemon))
}

func judgeProtect(entries []protectEntry, processes []report.Process, daemonRuns bool) Findings {
	var findings Findings
	var reasons []string
	spared := map[string][]report.Process{}
	for _, p := range processes {
		if p.GuardUnevaluated {
			if spared[p.Reason] == nil {
				reasons = append(reasons, p.Reason)
			}
			spared[p.Reason] = append(spared[p.Reason], p)
		}
	}
	for _, reason := range reasons {
		first := spared[reason][0]
		count := terminal.Count(len(spared[reason]), "orphan is", "orphans are")
		findings = append(findings, Finding{Level: Warning, Check: protectCheck, Detail: fmt.Sprintf("%s left alone (pid %d):\n%s", count, first.PID, reason), Fix: first.Advice})
	}
	i := slices.IndexFunc(entries, protectEntry.needsRecord)
	if i >= 0 && !daemonRuns {
		findings = append(findings, Finding{Level: Warning, Check: protectCheck,
			Detail: fmt.Sprintf("entry %d goes by stack or project, and no daemon records deploys:\n"+
				"an orphan that does not carry its stack's name, such as a provider, may be left alone even if it belongs to another stack", i+1),
			Fix: "protect by folder, as in protect: [{path: /srv/prod}], or `reaperd service install`"})
	}
	if findings == nil {
		return Findings{{Level: OK, Check: protectCheck, Detail: "no orphan is left alone merely because a `protect` entry could not be checked"}}
	}
	return findings
}
