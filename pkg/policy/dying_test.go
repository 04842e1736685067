package policy

import (
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// lookAfter is a look that comes sooner than the interval.
func (w *world) lookAfter(pause time.Duration) {
	w.options.Now += pause
	w.age(pause)
	w.findings = w.lookWith(&w.judge, nil)
}

// stepsOfDying returns what a look can see of a CLI's death, in order. The kernel takes its memory, then its sockets,
// and then its children, and a look may read the CLI's own row before any of that.
func (w *world) stepsOfDying(cli *row, random *rand.Rand) []func() {
	loseArguments := func() { w.broken[fact{"Args", cli.PID}] = []error{nil, errBroken, proc.ErrGone}[random.IntN(3)] }
	loseDescriptors := func() {
		w.disconnect(cli)
		cli.pipes = nil
	}
	loseChildren := func() {
		for _, pid := range w.pids(func(r *row) bool { return r.PPID == cli.PID }) {
			w.rows[pid].PPID = 1
		}
	}
	return []func(){loseArguments, loseDescriptors, loseChildren, func() { w.kill(cli) }}
}

// crashSlowly plays the crash of a seed, with a look before each step for which the bit of looks is set. It returns the
// verdicts once all has settled.
func crashSlowly(t *testing.T, seed uint64, looks int) map[int]verdict.Verdict {
	random := rand.New(rand.NewPCG(seed, 0))
	w, d := running(t, "")
	quiet := w.spawn(d.program, "tunnel").setpgid()
	quiet.streams = [3]proc.Stream{}
	children := append(w.withChildren(d), quiet, w.spawn(d.provider, "helm"), w.plugin(d.cli, "/src/my-provider"))
	background := w.spawn(d.program, "server")
	w.look()
	background.PPID = 1
	w.look().options.Now += w.policy.Interval
	children = append(children, w.spawn(d.program, "unseen"))

	// The host is the witness that stays. The others die at any point, as when all are killed by name.
	steps := w.stepsOfDying(d.cli, random)
	for _, dying := range [][]*row{{d.program}, {d.provider, d.wrapper, d.dynamic}} {
		at := random.IntN(len(steps) + 1)
		steps = slices.Insert(steps, at, func() { w.kill(dying...) })
	}
	for i, step := range steps {
		if looks&(1<<i) != 0 {
			w.lookAfter(20 * time.Millisecond)
		}
		step()
	}
	w.lookAfter(200 * time.Millisecond) // the engine's exit wakes the daemon
	w.look().look()
	for _, child := range children {
		if w.finding(child).Verdict != verdict.Orphaned {
			t.Fatalf("seed %d, looks %06b: %d is lost:\n%s", seed, looks, child.PID, w)
		}
	}
	w.expectSpared(background)
	return w.verdicts()
}

func TestCrashHasTheSameResultWheneverALookLands(t *testing.T) {
	const everyChoiceOfLooks = 1 << 6
	for seed := range uint64(*seeds / 10) {
		unwatched := crashSlowly(t, seed, 0)
		for looks := 1; looks < everyChoiceOfLooks; looks++ {
			if got := crashSlowly(t, seed, looks); !maps.Equal(got, unwatched) {
				t.Fatalf("seed %d, looks %06b: the verdicts are %v, and without those looks %v", seed, looks, got, unwatched)
			}
		}
	}
}

// `pkill -9 pulumi` takes the CLI with all its plugins, and the program then exits by itself.
func TestKilledEngineProvesACrashThatLeavesNoPlugin(t *testing.T) {
	w, d := running(t, "")
	children, background := w.withChildren(d), w.spawn(d.program, "server")
	background.PPID = 1
	run := w.look().finding(d.cli).Run
	w.kill(append(d.members(), d.cli)...)
	w.look().expect(verdict.Live, children...)

	w.judge.NoteKilled(w.policy, run, int(syscall.SIGKILL))
	w.restart()
	w.look().expect(verdict.Orphaned, children...)
	w.expectSpared(background)
}
