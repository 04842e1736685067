package policy

import (
	"testing"

	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// staleProgram starts a program whose ports are closed, so that adoption alone decides.
func (w *world) staleProgram(parent *row) *row {
	return w.spawn(parent, programArgs(engineAt, monitorAt, "dev")...)
}

func TestAdoptedByPIDOne(t *testing.T) {
	w := newWorld(t, "")
	onHost, inContainer := w.staleProgram(w.rows[1]), w.staleProgram(w.container("sleep", "infinity"))
	w.look().expectBecause(verdict.Orphaned, onHost, "adopted by pid 1")
	w.expectBecause(verdict.Orphaned, inContainer, "pid 1 of its container")
}

func TestAdoptedByName(t *testing.T) {
	for want, parents := range map[verdict.Verdict][]string{
		verdict.Orphaned: {
			"/usr/lib/systemd/systemd --user", "tini -s", "dumb-init", "docker-init", "containerd-shim-runc-v2", "conmon", "/init",
			"Relay(12)", "ci-agent", "a-runner-with-a-long-name",
		},
		verdict.Live: {"bash", "systemd-run", "tinify", "ci-agent2", "vim tini"},
	} {
		for _, parent := range parents {
			t.Run(parent, func(t *testing.T) {
				w := newWorld(t, "adopters: [ci-agent, a-runner-with-a-long-name]")
				program := w.staleProgram(w.spawn(w.login(alice), words(parent)...))
				w.look().expect(want, program)
			})
		}
	}
}

func TestAdoptedAcrossSessions(t *testing.T) {
	w := newWorld(t, "")
	supervisor := w.spawn(w.rows[1], "supervisor").setsid().as(alice)
	adopted, leader := w.staleProgram(w.login(alice)), w.staleProgram(supervisor).setsid()
	adopted.PPID = supervisor.PID
	w.look().expectBecause(verdict.Orphaned, adopted, "another session")
	w.expect(verdict.Live, leader)
}

func TestAdoptedWhenTheParentChanges(t *testing.T) {
	w := newWorld(t, "")
	supervisor := w.spawn(w.login(alice), "supervisor")
	parent := w.spawn(supervisor, "make")
	program := w.staleProgram(parent)
	w.look().expectBecause(verdict.Live, program, "is alive")
	w.exit(parent)
	program.PPID = supervisor.PID
	w.look().expect(verdict.Orphaned, program)
	w.look().expect(verdict.Orphaned, program)

	w.exit(program)
	successor := w.spawnWithPID(program.PID, supervisor, program.args...)
	w.look().expect(verdict.Live, successor)
}

func TestAdoptedWithItsOrphanedParent(t *testing.T) {
	w, d := crashed(t, "")
	w.look().expectBecause(verdict.Orphaned, d.program, "is orphaned")
	w.expectBecause(verdict.Orphaned, d.dynamic, "is orphaned")

	w, d = crashed(t, "")
	d.wrapper.streams[1] = proc.Stream{}
	w.look().expect(verdict.Live, d.wrapper, d.dynamic)

	w, d = crashed(t, "")
	d.dynamic.as(bob)
	w.look().expect(verdict.Live, d.dynamic)
}

func TestNotAdoptedWhenTheParentIsOutOfSight(t *testing.T) {
	w := newWorld(t, "")
	shell := w.login(alice)
	entered, racing, doubted := w.staleProgram(shell), w.staleProgram(shell), w.staleProgram(shell)
	entered.PPID = 0  // by docker exec, seen from inside
	racing.PPID = 999 // its parent went between two reads
	w.breakFact("Process", shell)
	w.look().expect(verdict.Live, entered)
	w.expect(verdict.Unknown, racing, doubted)
}

func TestParentIsNotThoughtChangedAfterAFailedRead(t *testing.T) {
	w := newWorld(t, "")
	program := w.staleProgram(w.login(alice))
	for range 2 {
		w.breakFact("Process", program)
		w.look().expectSpared(program)
		clear(w.broken)
		w.look().expect(verdict.Live, program)
	}
}

func TestARuleWithoutAProofLendsNoAdoption(t *testing.T) {
	w := newWorld(t, `rules: [{name: terraform-provider, action: terminate}, {name: terraform, match: [{program: terraform}]}]`)
	shell := w.login(alice)
	terraform := w.spawn(shell, "terraform", "apply")
	provider := w.plugin(terraform, "terraform-provider-aws")
	w.kill(shell)
	w.look().expect(verdict.Orphaned, terraform)
	w.expect(verdict.Live, provider)

	// Nor does its hold on the pipes count as the orphaned tree's, where the provider is adopted in another way.
	w.policy.rules.Adopters = []string{"terraform"}
	w.look().expectBecause(verdict.Live, provider, "other end")
}
