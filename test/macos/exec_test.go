package macos_test

import (
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

// There is no subreaper, so exec knows what launchd adopts only from a look that it took while the command ran.
func TestExecTellsWorkAndSharedDaemonsFromLeftovers(t *testing.T) {
	onEachMac(t, me, func(t *testing.T, m *mac) {
		job := m.Self.Spawn(spec{Args: []string{"job"}, NewGroup: true})
		tmux := job.Spawn(spec{Args: []string{"tmux"}, NewSession: true})
		tmux.Hold(m.ListenUnix("/tmp/tmux-501/default"))
		server := job.Spawn(spec{Args: []string{"vite"}})
		server.Hold(m.Listen("127.0.0.1:0"))
		xz := job.Spawn(spec{Args: []string{"xz"}})
		idle := job.Spawn(spec{Args: []string{"sleep"}})

		var judge policy.Judge
		judge.Look(policy.Default(), m.snapshot(), policy.Options{Descendants: true})
		job.Exit()
		job.Collect()
		cli := tmux.Spawn(spec{Args: []string{"pulumi", "up"}, NewSession: true})
		m.startPlugin(cli, "pulumi-language-nodejs", "127.0.0.1:50001")
		var findings policy.Findings
		for second := range time.Duration(2) {
			xz.Work(time.Second)
			server.Work(time.Second)
			options := policy.Options{Descendants: true, CommandExited: true, Now: second * time.Second}
			findings = judge.Look(policy.Default(), m.snapshot(), options)
		}

		want := map[int]verdict.Verdict{
			tmux.PID: verdict.Live, xz.PID: verdict.Protected, server.PID: verdict.Orphaned, idle.PID: verdict.Orphaned,
		}
		for _, f := range findings.Processes {
			if f.Verdict != want[f.Process.PID] {
				t.Errorf("%s is %s: %s", f.Executable, f.Verdict, f.Reason)
			}
			delete(want, f.Process.PID)
		}
		if len(want) > 0 || len(findings.Updates) > 0 {
			t.Errorf("these are not listed: %v; these updates pass for the command's: %+v", want, findings.Updates)
		}
	})
}
