package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// followWith lets no time pass. Only the first call on a judge is a full pass.
func (w *world) followWith(judge *Judge) (Findings, Changes) {
	w.options.Time = time.Unix(0, 0).UTC().Add(w.options.Now)
	judge.Tools = w.judge.Tools
	return judge.follow(w.policy, w.host, w.options, judge.followed == nil)
}

// outline reduces findings to a line for each process, update and run, in no particular order.
func outline(findings Findings) []string {
	var lines []string
	for _, f := range findings.Processes {
		lines = append(lines, fmt.Sprintln(f.Process.PID, f.Verdict, f.Run, f.Rule, f.Owner, f.Grace, f.Stack, f.Update, f.Depth, f.Process.Age, f.Reason))
	}
	for _, u := range findings.Updates {
		lines = append(lines, fmt.Sprintln("update", u.Process.PID, u.Verdict, u.Executing))
	}
	for _, run := range findings.Runs {
		lines = append(lines, fmt.Sprintln("run", run.ID, run.State, run.Stack, run.Ended))
	}
	slices.Sort(lines)
	return lines
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

// asAKernelWould makes a change, and moves the run time of each process that would have had to run for it. That takes
// far less than a tick of its CPU time.
func (h *history) asAKernelWould(change func()) {
	insides := func(r *row) string { return fmt.Sprint(r.traced, r.env, r.sockets, r.streams) }
	before := map[*row]string{}
	for _, r := range h.rows {
		before[r] = insides(r)
	}
	change()
	for r, was := range before {
		if insides(r) != was {
			r.runTime++
		}
	}
}

func TestPartialLooksMergeIntoTheFindingsOfAWholeLook(t *testing.T) {
	const scans = 16
	skipped, orphans := 0, 0
	for seed := range *seeds / 2 {
		s := NewSimulation(t, seed)
		for range 3 {
			s.startUpdate(pick(s.history, s.shells...))
		}
		var follower Judge
		for scan := range scans {
			// Only an engine's exit brings a scan forward here, since that is all that an early scan must see.
			cli := pick(s.history, s.deployments...).cli
			s.options.Early = scan > 0 && cli.Name == "pulumi" && s.alive(cli) && s.random.IntN(6) == 0
			if s.options.Early {
				s.end(cli)
				s.Pass(200 * time.Millisecond)
			} else {
				for range s.random.IntN(3) {
					s.asAKernelWould(s.Happen)
				}
				s.Pass(s.policy.Interval)
			}
			whole := s.Look()
			merged, changes := s.followWith(&follower)

			want, got := outline(whole), outline(merged)
			if s.options.Early {
				// The other runs wait for the next regular scan.
				ofAnotherRun := func(line string) bool { return !strings.Contains(line, fmt.Sprintf(" %d-%d ", cli.PID, cli.Start)) }
				want = slices.DeleteFunc(want, ofAnotherRun)
				got = slices.DeleteFunc(got, ofAnotherRun)
			}
			if !slices.Equal(got, want) {
				t.Fatalf("seed %d, scan %d: after judging %v\ngot  %v\nwant %v\n%s", seed, scan, changes.Runs, without(got, want), without(want, got), s)
			}
			for _, f := range merged.Processes {
				if changes.Runs != nil && !slices.Contains(changes.Runs, f.Run) {
					skipped++
				}
				if f.Verdict == verdict.Orphaned {
					orphans++
				}
			}
			if s.random.IntN(4) == 0 {
				s.signalOneRun(merged, &follower)
			}
		}
	}
	if skipped < *seeds*scans/2 || orphans < *seeds*scans/2 {
		t.Errorf("only %d findings were carried over and only %d were orphans, so this proves too little", skipped, orphans)
	}
}

// signalOneRun gives the first run with an orphan its last look and SIGTERM, with both judges.
func (s *Simulation) signalOneRun(findings Findings, follower *Judge) {
	at := slices.IndexFunc(findings.Processes, func(f Finding) bool { return f.Verdict == verdict.Orphaned })
	if at < 0 {
		return
	}
	var victims []proc.ID
	for _, judge := range []*Judge{&s.judge, follower} {
		victims = nil
		owners := map[proc.ID]bool{}
		for _, f := range s.lookWith(judge, []string{findings.Processes[at].Run}).Processes {
			if f.Verdict == verdict.Orphaned {
				victims = append(victims, f.Process.ID)
				owners[f.Owner] = true
			}
		}
		judge.Condemn(slices.Collect(maps.Keys(owners)))
	}
	for _, id := range victims {
		follower.NoteSignalled(id)
		s.Deliver(id, kill.Term)
	}
}

// followedWorld returns a world with many live updates, and a function that lets time pass and has a judge follow it.
func followedWorld(t *testing.T, config string) (w *world, first deployment, scanAfter func(time.Duration) Changes) {
	w, first = running(t, config)
	for i := range manyFindings / 4 {
		w.deploy(w.login(alice), 42000+10*i, "other")
	}
	w.look()
	judge := &Judge{}
	scanAfter = func(pause time.Duration) (changes Changes) {
		w.options.Now += pause
		w.options.Time = w.options.Time.Add(pause)
		w.age(pause)
		judge.Tools = w.judge.Tools
		w.findings, changes = judge.follow(w.policy, w.host, w.options, judge.followed.needsFullPass(w.policy, w.options))
		return changes
	}
	scanAfter(0)
	return w, first, scanAfter
}

func TestACrashHasOnlyItsOwnRunJudged(t *testing.T) {
	w, d, scanAfter := followedWorld(t, "")
	if changes := scanAfter(w.policy.Interval); changes.Runs == nil || len(changes.Runs) > 0 {
		t.Fatalf("nothing happened, and these were judged: %v", changes.Runs)
	}
	run := w.finding(d.program).Run
	w.kill(d.cli)
	w.options.Early = true
	if changes := scanAfter(200 * time.Millisecond); !slices.Equal(changes.Runs, []string{run}) {
		t.Fatalf("judged %v, want %s alone", changes.Runs, run)
	}
	w.expect(verdict.Orphaned, d.program)
}

func TestTheFullPassComesOnceAMinute(t *testing.T) {
	w, _, scanAfter := followedWorld(t, "")
	var passes []time.Duration
	for began := w.options.Now; w.options.Now-began < 2*time.Minute; {
		if scanAfter(w.policy.Interval).Runs == nil {
			passes = append(passes, w.options.Now-began)
		}
	}
	if want := []time.Duration{time.Minute, 2 * time.Minute}; !slices.Equal(passes, want) {
		t.Errorf("got full passes at %v, want %v", passes, want)
	}
}

func TestAStallIsFoundOnTimeBetweenFullPasses(t *testing.T) {
	w, d, scanAfter := followedWorld(t, "stalled: {after: 10m20s}")
	for began := w.options.Now; w.options.Now-began < w.policy.StalledAfter; {
		w.expect(verdict.Live, d.cli)
		scanAfter(w.policy.Interval)
	}
	w.expect(verdict.Stalled, d.cli)
}

func TestAChildThatStartsToWorkIsSparedAtTheNextInterval(t *testing.T) {
	w, d, scanAfter := followedWorld(t, "")
	child := w.spawn(d.program, "migrate")
	child.Age = longIdle
	scanAfter(w.policy.Interval)
	w.kill(d.cli)
	for range 3 {
		scanAfter(w.policy.Interval)
	}
	w.expect(verdict.Orphaned, child)
	child.written++
	scanAfter(w.policy.Interval)
	w.expectGuarded(child, "not-working")
}

// A guard that objects starts the grace anew, so a look must see it even if it is over before the next full pass.
func TestAnOrphanThatRanForLessThanATickIsJudgedAtTheNextInterval(t *testing.T) {
	w, d, scanAfter := followedWorld(t, "")
	for _, r := range []*row{d.cli, d.esbuild, d.program, d.host, d.dynamic, d.wrapper} {
		w.kill(r)
	}
	for range 3 {
		scanAfter(w.policy.Interval)
	}
	w.expect(verdict.Orphaned, d.provider)
	if changes := scanAfter(w.policy.Interval); changes.Runs == nil || len(changes.Runs) > 0 {
		t.Fatalf("nothing happened, and these were judged: %v", changes.Runs)
	}
	d.provider.traced = true
	d.provider.runTime++
	scanAfter(w.policy.Interval)
	w.expectGuarded(d.provider, "not-debugged")
}

func TestAChildAdoptedWhileItsRunLivesIsSeenBeforeTheCrash(t *testing.T) {
	w, d, scanAfter := followedWorld(t, "")
	starter := w.spawn(d.program, "sh")
	child := w.spawn(starter, "server")
	scanAfter(w.policy.Interval)
	w.exit(starter)
	scanAfter(w.policy.Interval)
	w.kill(d.cli)
	scanAfter(2 * time.Second)
	w.expect(verdict.Orphaned, d.program)
	w.expectSpared(child)
}
