package policy_test

import (
	"flag"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/act/lifecycle"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// daemon drives the judge and the life cycle as the loop does, and checks each signal against its own account.
type daemon struct {
	*policy.Simulation
	t     *testing.T
	seed  int
	state lifecycle.State
	now   time.Duration

	// provedSince is when each process's unbroken run of verdicts that were orphaned, or in doubt, began.
	provedSince map[proc.ID]proof
	// treeSince is the earliest of those in each tree.
	treeSince map[proc.ID]time.Duration
	firstSent []time.Duration
	signalled map[string]int // by executable
	// blind makes it lose a guard, to show that the checks can fail.
	blind  string
	faults []string
}

type proof struct {
	at    time.Duration
	basis string
}

func (d *daemon) fault(format string, args ...any) {
	d.faults = append(d.faults, fmt.Sprintf("seed %d: %s\n%s", d.seed, fmt.Sprintf(format, args...), d.Simulation))
}

func (d *daemon) step(in lifecycle.Input) lifecycle.Output {
	p := d.Policy()
	in.Now, in.Limits = d.now, lifecycle.Limits{TermTimeout: p.TermTimeout, Retry: p.Interval, MaxPerMinute: p.MaxKillsPerMinute, Armed: true}
	for _, id := range d.state.Signalled() {
		if !d.Alive(id) {
			in.Results = append(in.Results, lifecycle.Result{ID: id, Kind: lifecycle.Gone})
		}
	}
	var out lifecycle.Output
	d.state, out = lifecycle.Step(d.state, in)
	return out
}

func (d *daemon) look(runs ...string) []policy.Finding {
	findings := d.Look(runs...).Processes
	for i, f := range findings {
		for _, c := range f.Conditions {
			if c.Name == d.blind && c.Result == verdict.Fails {
				findings[i].Verdict = verdict.Orphaned
			}
		}
	}
	for _, f := range findings {
		since, proved := d.provedSince[f.Process.ID]
		switch {
		case f.Verdict == verdict.Orphaned && (!proved || since.basis != f.Basis):
			d.provedSince[f.Process.ID] = proof{d.now, f.Basis}
			if _, known := d.treeSince[f.Owner]; !known {
				d.treeSince[f.Owner] = d.now
			}
		case f.Verdict != verdict.Orphaned && f.Verdict != verdict.Unknown:
			delete(d.provedSince, f.Process.ID)
		}
	}
	return findings
}

func (d *daemon) cycle(factsAreWhole bool) []policy.Finding {
	var scanned map[proc.ID]verdict.Verdict
	// A single look cannot tell how long ago a child worked, so it may wait where the daemon no longer does.
	scanWaits := map[proc.ID]bool{}
	if factsAreWhole && d.blind == "" {
		single := d.Scan().Processes
		scanned = verdicts(single)
		for _, f := range single {
			scanWaits[f.Process.ID] = f.Waits
		}
	}
	findings := d.look()
	seen := verdicts(findings)
	for _, f := range findings {
		// Only the daemon that sent the signals watches their process groups.
		excused := scanWaits[f.Process.ID] || d.knownByGroup(f, findings) || (f.Stack == "" && d.UsedTwice(f.Addresses["engine"]))
		if scanned != nil && (f.Verdict == verdict.Orphaned) != (scanned[f.Process.ID] == verdict.Orphaned) && !excused {
			d.fault("%d is %s to the daemon, and %q to scan", f.Process.PID, f.Verdict, scanned[f.Process.ID])
		}
	}
	for i, due := range d.step(lifecycle.Input{Look: &lifecycle.Look{Findings: findings}}).Due {
		last := d.look(due.Run)
		for _, f := range last {
			if i == 0 && factsAreWhole && seen[f.Process.ID] != f.Verdict {
				d.fault("%d is %q to a whole look, and %s to a look at its run: %s", f.Process.PID, seen[f.Process.ID], f.Verdict, f.Reason)
			}
		}
		d.send(d.step(lifecycle.Input{Look: &lifecycle.Look{Findings: last, Runs: []string{due.Run}, Fresh: true}}).Signals)
	}
	return findings
}

func (d *daemon) knownByGroup(f policy.Finding, all []policy.Finding) bool {
	for _, other := range all {
		if other.Process.PID == f.Process.PPID && d.knownByGroup(other, all) {
			return true
		}
	}
	return strings.Contains(f.Reason, "was being ended")
}

func verdicts(findings []policy.Finding) map[proc.ID]verdict.Verdict {
	all := map[proc.ID]verdict.Verdict{}
	for _, f := range findings {
		all[f.Process.ID] = f.Verdict
	}
	return all
}

func (d *daemon) send(signals []lifecycle.Signal) {
	var owners []proc.ID
	var results []lifecycle.Result
	for _, s := range signals {
		d.check(s)
		owners = append(owners, s.Finding.Owner)
	}
	d.Condemn(owners)
	for _, s := range signals {
		d.Deliver(s.Finding.Process.ID, s.Signal)
		results = append(results, lifecycle.Result{ID: s.Finding.Process.ID, Kind: lifecycle.Sent, Signal: s.Signal})
	}
	d.step(lifecycle.Input{Results: results})
}

func (d *daemon) check(s lifecycle.Signal) {
	f := s.Finding
	d.signalled[f.Executable]++
	if why := d.WhyUntouchable(f.Process.ID); why != "" {
		d.fault("%d got %s, but it %s", f.Process.PID, s.Signal, why)
	}
	if f.Verdict != verdict.Orphaned || f.Action != rules.Terminate {
		d.fault("%d got %s, but it is %s, and its action is %s", f.Process.PID, s.Signal, f.Verdict, f.Action)
	}
	if s.Signal == kill.Kill {
		return
	}
	since := d.provedSince[f.Process.ID].at
	if tree := d.treeSince[f.Owner]; f.Owner != f.Process.ID && f.Process.Age <= d.now-tree {
		since = min(since, tree) // it was forked in its tree's grace
	}
	if d.now-since < f.Grace {
		d.fault("%d got SIGTERM after %s of a grace of %s", f.Process.PID, d.now-since, f.Grace)
	}
	d.firstSent = append(d.firstSent, d.now)
	if n, limit := len(d.firstSent), d.Policy().MaxKillsPerMinute; n > limit && d.now-d.firstSent[n-1-limit] < time.Minute {
		d.fault("%d got SIGTERM over the rate limit", f.Process.PID)
	}
}

// live plays one seed: a stormy while, and then calm for longer than any grace.
func live(t *testing.T, seed int, blind string) *daemon {
	d := &daemon{
		Simulation: policy.NewSimulation(t, seed), t: t, seed: seed, blind: blind,
		provedSince: map[proc.ID]proof{}, treeSince: map[proc.ID]time.Duration{}, signalled: map[string]int{},
	}
	random := d.Random()
	for range 25 {
		for range random.IntN(3) {
			d.Happen()
		}
		d.now = d.Pass([]time.Duration{time.Second, 5 * time.Second, 5 * time.Second, 20 * time.Second}[random.IntN(4)])
		whole := true
		switch random.IntN(12) {
		case 0:
			d.Reload()
		case 1:
			d.Restart()
			d.state, d.firstSent = lifecycle.State{}, nil
			clear(d.provedSince)
			clear(d.treeSince)
		case 2, 3:
			d.BreakAFact()
			whole = false
		}
		d.cycle(whole)
		d.Mend()
	}
	var left []policy.Finding
	for range 60 {
		d.now = d.Pass(time.Minute + time.Second)
		if left = orphansToEnd(d.cycle(true)); len(left) == 0 {
			return d
		}
	}
	d.fault("%d was never ended", left[0].Process.PID)
	return d
}

func orphansToEnd(findings []policy.Finding) (left []policy.Finding) {
	for _, f := range findings {
		if f.Verdict == verdict.Orphaned && f.Action == rules.Terminate {
			left = append(left, f)
		}
	}
	return left
}

func seeds(t *testing.T) int {
	n, err := strconv.Atoi(flag.Lookup("seeds").Value.String())
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func TestThroughTimeOnlyOrphansEndAndAllOfThemAfterTheirGrace(t *testing.T) {
	signalled := map[string]int{}
	for seed := range seeds(t) / 3 {
		d := live(t, seed, "")
		if len(d.faults) > 0 {
			t.Fatal(d.faults[0])
		}
		for name, count := range d.signalled {
			signalled[name] += count
		}
	}
	for _, name := range []string{"pulumi-language-nodejs", "pulumi-resource-aws", "node", "esbuild", "cleanup", "job", "worker", "terraform-provider-disk"} {
		if signalled[name] == 0 {
			t.Errorf("no %s was ever signalled, so the histories prove too little: %v", name, signalled)
		}
	}
}

func TestThroughTimeALostGuardIsNoticed(t *testing.T) {
	for _, guard := range []string{"ports", "not-detached", "no-update-below", "not-debugged", "no-opt-out", "protect", "not-working", "not-in-use"} {
		noticed := false
		for seed := 0; seed < 150 && !noticed; seed++ {
			faults := live(t, seed, guard).faults
			noticed = len(faults) > 0 && strings.Contains(faults[0], "but it")
		}
		if !noticed {
			t.Errorf("no history notices the loss of %s", guard)
		}
	}
}
