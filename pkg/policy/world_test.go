package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/updates"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// unlisted stands for the verdict of a process that has no finding.
const unlisted verdict.Verdict = "unlisted"

// longIdle is an age at which the start of a process is no recent work of its parent.
const longIdle = 11 * time.Minute

// world is a table with a judge and a clock.
type world struct {
	*host
	t        *testing.T
	judge    Judge
	options  Options
	findings Findings
	// dateSetBack is how far someone has set the machine's clock back.
	dateSetBack time.Duration
}

func newWorld(t *testing.T, config string) *world {
	t.Helper()
	return &world{host: newHost(parseOrFail(t, config)), t: t}
}

// running returns a world in which alice has a live update.
func running(t *testing.T, config string) (*world, deployment) {
	t.Helper()
	w := newWorld(t, config)
	return w, w.deploy(w.login(alice), enginePort, "dev")
}

// crashed returns a world in which the CLI died before the first look.
func crashed(t *testing.T, config string) (*world, deployment) {
	t.Helper()
	w, d := running(t, config)
	w.kill(d.cli)
	return w, d
}

func (w *world) look() *world {
	w.options.Now += w.policy.Interval
	w.age(w.policy.Interval)
	w.findings = w.lookWith(&w.judge, nil)
	return w
}

// lookWith lets no time pass.
func (w *world) lookWith(judge *Judge, runIDs []string) Findings {
	w.options.Time = time.Unix(0, 0).UTC().Add(w.options.Now - w.dateSetBack)
	if judge.Tools == nil {
		judge.Tools = fakeTools(func() (updates.Checkpoint, error) { return updates.Checkpoint{Age: 24 * time.Hour}, nil })
	}
	return judge.look(w.policy, w.host, w.options, runIDs)
}

// fakeTools answers for every checkpoint, and takes an engine with an event log to be driven by sst.
type fakeTools func() (updates.Checkpoint, error)

func (f fakeTools) Checkpoint(Run, bool) (updates.Checkpoint, error) { return f() }

func (fakeTools) Locate(known runs.Place, seen runs.Sighting) runs.Place {
	if at := slices.Index(seen.Args, "--event-log"); at >= 0 {
		return runs.Place{Tool: "sst", Directory: seen.Directory, EventLog: seen.Args[at+1]}
	}
	if known.Tool != "" && !seen.IsEngine {
		return known
	}
	return runs.Place{Tool: seen.Pack, Directory: seen.Directory}
}

// condemn does what the loop does just before it signals.
func (w *world) condemn(owners ...*row) {
	var ids []proc.ID
	for _, owner := range owners {
		ids = append(ids, owner.ID)
	}
	w.judge.Condemn(ids)
}

func (w *world) breakFact(method string, r *row) { w.broken[fact{method, r.PID}] = errBroken }

func (w *world) everyFinding() []Finding {
	all := slices.Clone(w.findings.Processes)
	for _, u := range w.findings.Updates {
		all = append(all, u.Finding)
	}
	return all
}

func (w *world) finding(r *row) Finding {
	for _, f := range w.everyFinding() {
		if f.Process.PID == r.PID {
			return f
		}
	}
	return Finding{Verdict: unlisted}
}

func (w *world) update(cli *row) Update {
	w.t.Helper()
	at := slices.IndexFunc(w.findings.Updates, func(u Update) bool { return u.Process.PID == cli.PID })
	if at < 0 {
		w.t.Fatalf("%d is no update:\n%s", cli.PID, w)
	}
	return w.findings.Updates[at]
}

func (w *world) verdicts() map[int]verdict.Verdict {
	verdicts := map[int]verdict.Verdict{}
	for _, f := range w.everyFinding() {
		verdicts[f.Process.PID] = f.Verdict
	}
	return verdicts
}

func (w *world) String() string {
	var text strings.Builder
	for _, pid := range w.pids(func(*row) bool { return true }) {
		r := w.rows[pid]
		f := w.finding(r)
		fmt.Fprintf(&text, "%3d parent %3d %-15s %-9s %s %s\n", pid, r.PPID, r.Name, f.Verdict, f.Stack, f.Reason)
	}
	return text.String()
}

func (w *world) expect(want verdict.Verdict, rows ...*row) {
	w.t.Helper()
	for _, r := range rows {
		if got := w.finding(r).Verdict; got != want {
			w.t.Fatalf("%d is %s, want %s:\n%s", r.PID, got, want, w)
		}
	}
}

func (w *world) expectBecause(want verdict.Verdict, r *row, reason string) {
	w.t.Helper()
	w.expect(want, r)
	if got := w.finding(r).Reason; !strings.Contains(got, reason) {
		w.t.Fatalf("the reason for %d is %q, want %q in it", r.PID, got, reason)
	}
}

func (w *world) expectSpared(rows ...*row) {
	w.t.Helper()
	for _, r := range rows {
		if w.finding(r).Verdict == verdict.Orphaned {
			w.t.Fatalf("%d is orphaned, want it spared:\n%s", r.PID, w)
		}
	}
}

// expectGuarded wants the named guard to be the one that spares the process.
func (w *world) expectGuarded(r *row, guard string) {
	w.t.Helper()
	w.expect(verdict.Protected, r)
	if got := firstObjection(w.finding(r).Conditions); got != guard {
		w.t.Fatalf("%d is spared by %q, want %q:\n%s", r.PID, got, guard, w)
	}
}

func firstObjection(conditions []verdict.Condition) string {
	for _, condition := range conditions {
		if condition.Result != verdict.Holds {
			return condition.Name
		}
	}
	return ""
}

// change alters a world before it is looked at.
type change func(w *world, d deployment)
