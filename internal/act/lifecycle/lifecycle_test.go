package lifecycle

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const grace = 10 * time.Second

func orphanOf(uid uint32, pid int) policy.Finding {
	id := proc.ID{PID: pid, Start: 1}
	return policy.Finding{
		Process: proc.Process{ID: id, UID: uid, Age: time.Hour}, Owner: id, Run: "run", Rule: "rule", Basis: "a",
		Verdict: verdict.Orphaned, Action: rules.Terminate, Grace: grace,
	}
}

func with(f policy.Finding, verdict verdict.Verdict) policy.Finding {
	f.Verdict = verdict
	return f
}

type machine struct {
	State
	Limits
}

func newMachine(perMinute int) *machine {
	return &machine{Limits: Limits{TermTimeout: 5 * time.Second, Retry: time.Second, MaxPerMinute: perMinute, Armed: true}}
}

// look takes a fresh look at a second, sends what it allows, and returns the pids.
func (m *machine) look(second int, findings ...policy.Finding) (pids []int) {
	now := time.Duration(second) * time.Second
	var out Output
	m.State, out = Step(m.State, Input{Now: now, Limits: m.Limits, Look: &Look{Findings: slices.Clone(findings), Fresh: true}})
	var results []Result
	for _, s := range out.Signals {
		id := s.Finding.Process.ID
		pids, results = append(pids, id.PID), append(results, Result{ID: id, Kind: Sent, Signal: s.Signal}, Result{ID: id, Kind: Gone})
	}
	m.State, _ = Step(m.State, Input{Now: now, Limits: m.Limits, Results: results})
	return pids
}

func TestWhatAVerdictDoesToAGrace(t *testing.T) {
	f := orphanOf(0, 2)
	ruleChanged, renamed := f, f
	ruleChanged.Basis, renamed.Rule = "b", "other"
	for name, c := range map[string]struct {
		between, after policy.Finding
		endsAt         int
	}{
		"an orphaned one goes on":      {f, f, 10},
		"a doubt pauses it":            {with(f, verdict.Unknown), f, 14},
		"a guard restarts it":          {with(f, verdict.Protected), f, 18},
		"a changed proof restarts it":  {ruleChanged, ruleChanged, 16},
		"another rule restarts it too": {renamed, renamed, 16},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(10)
			m.look(0, f)
			m.look(4, f)
			m.look(6, c.between)
			second := 8
			for second < 30 && m.look(second, c.after) == nil {
				second++
			}
			if second != c.endsAt {
				t.Errorf("it was signalled at %d s, want %d", second, c.endsAt)
			}
		})
	}
}

func TestOnlyAFreshLookBringsASignal(t *testing.T) {
	m, f := newMachine(10), orphanOf(0, 2)
	m.look(0, f)
	for _, look := range []*Look{nil, {Findings: []policy.Finding{f}}, {Runs: []string{"another"}, Fresh: true}} {
		if _, out := Step(m.State, Input{Now: grace, Limits: m.Limits, Look: look}); out.Signals != nil || len(out.Due) != 1 {
			t.Errorf("after %+v it gives %+v", look, out)
		}
	}
}

func TestStepLeavesItsStateAlone(t *testing.T) {
	m, twin, f := newMachine(10), newMachine(10), orphanOf(0, 2)
	m.look(0, f)
	twin.look(0, f)
	Step(m.State, Input{
		Now: grace, Limits: m.Limits, Results: []Result{{ID: f.Process.ID, Kind: Sent, Signal: kill.Term}},
		Look: &Look{Findings: []policy.Finding{with(f, verdict.Live), orphanOf(0, 3)}},
	})
	if !reflect.DeepEqual(m.State, twin.State) {
		t.Errorf("the state changed from %+v to %+v", twin.State, m.State)
	}
}

func TestRateLimitTakesSpinnersFirstAndUsersInTurn(t *testing.T) {
	var waiting []policy.Finding
	for pid := 10; pid < 20; pid++ {
		waiting = append(waiting, orphanOf(1, pid))
	}
	waiting[7].Cores = 0.9
	waiting = append(waiting, orphanOf(2, 30), orphanOf(2, 31), orphanOf(2, 32))
	m := newMachine(4)
	m.look(0, waiting...)
	for _, turn := range []struct {
		second int
		want   []int
	}{{10, []int{10, 17, 30, 31}}, {69, nil}, {70, []int{11, 12, 13, 32}}} {
		got := m.look(turn.second, waiting...)
		if !slices.Equal(got, turn.want) {
			t.Errorf("at %d s it signals %v, want %v", turn.second, got, turn.want)
		}
		waiting = slices.DeleteFunc(waiting, func(f policy.Finding) bool { return slices.Contains(got, f.Process.PID) })
	}
}

func TestALimitOfOneStarvesNoUser(t *testing.T) {
	waiting := []policy.Finding{orphanOf(2, 30)}
	m := newMachine(1)
	m.look(0, waiting...)
	waiting = slices.Insert(waiting, 0, orphanOf(1, 10), orphanOf(1, 11))
	m.look(1, waiting...)
	if got := m.look(20, waiting...); !slices.Equal(got, []int{30}) {
		t.Errorf("it signals %v, and not the one that has waited longest", got)
	}
}

// The rate limit splits a tree. A worker that has had no signal yet goes on working, and forks.
func TestChildOfAnUnsignalledMemberGetsSIGTERMFirst(t *testing.T) {
	m, root, worker, child := newMachine(2), orphanOf(0, 2), orphanOf(0, 4), orphanOf(0, 5)
	first := orphanOf(0, 3)
	first.Owner, worker.Owner, child.Owner = root.Owner, root.Owner, root.Owner
	child.Process.PPID, child.Process.Age = 4, time.Second
	m.look(0, root, first, worker)
	m.look(10, root, first, worker)
	m.look(65, worker, child)
	_, out := Step(m.State, Input{Now: 71 * time.Second, Limits: m.Limits, Look: &Look{Findings: []policy.Finding{worker, child}, Fresh: true}})
	for _, s := range out.Signals {
		if s.Signal != kill.Term {
			t.Errorf("the first signal of %d is %s", s.Finding.Process.PID, s.Signal)
		}
	}
}

// A process that borrows its parent's proof has a run of its own if it names another address.
func TestChangedProofRestartsTheGraceOfABorrowerInAnotherRun(t *testing.T) {
	m, parent, child := newMachine(10), orphanOf(0, 2), orphanOf(0, 3)
	child.Process.PPID, child.Run, child.Rule = 2, "another", "other"
	m.look(0, parent, child)
	parent.Basis = "b"
	m.look(9, parent, child)
	if got := m.look(10, parent, child); got != nil {
		t.Errorf("%v is signalled 1 s after the proof that it borrows changed", got)
	}
}

// A follower takes the longest grace that was above it, which can outlast its leader's.
func TestChildOfAMemberStillInItsGraceGetsSIGTERMFirst(t *testing.T) {
	m, root, worker, child := newMachine(10), orphanOf(0, 2), orphanOf(0, 3), orphanOf(0, 4)
	worker.Owner, worker.Grace = root.Owner, time.Minute
	child.Owner, child.Grace, child.Process.PPID, child.Process.Age = root.Owner, time.Minute, 3, time.Second
	m.look(0, root, worker)
	m.look(10, root, worker)
	m.look(30, worker, child)
	_, out := Step(m.State, Input{Now: time.Minute, Limits: m.Limits, Look: &Look{Findings: []policy.Finding{worker, child}, Fresh: true}})
	if len(out.Signals) != 2 || out.Signals[1].Signal != kill.Term {
		t.Errorf("the signals are %+v", out.Signals)
	}
}

// Each copy forks in its handler for SIGTERM, a moment before the step that learns that the signal was sent.
func TestTreeCannotOutliveItsTimeoutByForkingAtEachSignal(t *testing.T) {
	m, f := newMachine(100), orphanOf(0, 2)
	m.look(0, f)
	for second := 10; second < 30; second++ {
		_, out := Step(m.State, Input{
			Now: time.Duration(second) * time.Second, Limits: m.Limits, Look: &Look{Findings: []policy.Finding{f}, Fresh: true},
		})
		if len(out.Signals) == 1 && out.Signals[0].Signal == kill.Kill {
			return
		}
		m.look(second, f)
		f.Process.PID, f.Process.Age = f.Process.PID+1, time.Second+time.Millisecond
	}
	t.Error("no copy gets SIGKILL")
}

// The worker serves a client until after its leader has ended, and forks just before the look that finds it an orphan.
func TestChildOfAMemberThatWasJustSparedGetsAWholeGrace(t *testing.T) {
	m, root, worker, child := newMachine(10), orphanOf(0, 2), orphanOf(0, 3), orphanOf(0, 4)
	worker.Owner, child.Owner, child.Process.PPID, child.Process.Age = root.Owner, root.Owner, 3, time.Second
	m.look(0, root, with(worker, verdict.Protected))
	m.look(10, root, with(worker, verdict.Protected))
	m.look(25, with(worker, verdict.Protected))
	for second, want := 30, 0; second <= 40; second, want = second+10, 2 {
		var out Output
		m.State, out = Step(m.State, Input{
			Now: time.Duration(second) * time.Second, Limits: m.Limits, Look: &Look{Findings: []policy.Finding{worker, child}, Fresh: true},
		})
		if len(out.Signals) != want || slices.ContainsFunc(out.Signals, func(s Signal) bool { return s.Signal != kill.Term }) {
			t.Errorf("at %d s the signals are %+v", second, out.Signals)
		}
	}
}
