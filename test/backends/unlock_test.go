package backends

import (
	"slices"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// A scenario is played on several backends, by stand-ins and by the real CLI.
type scenario func(*project)

var everywhere = map[string]scenario{
	"killed in mid-create":   killedInMidCreate,
	"killed with no daemon":  killedWithNoDaemon,
	"killed whole":           killedWhole,
	"a live update is held":  liveUpdateIsHeld,
	"repaired by the person": repairedByThePerson,
}

func play(t *testing.T, scenarios map[string]scenario, makeBackend newBackend, cli cliKind) {
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) { scenario(newProject(t, makeBackend, cli)) })
	}
}

func TestRealCLIUnlockOnAFolder(t *testing.T) {
	h.NeedRealTools(t, "pulumi")
	killedInMidCreate(newProject(t, newFolderBackend, realCLI))
}

func assertSlowIsPending(t *testing.T, stack report.StackRecovery) {
	t.Helper()
	want := []report.Operation{{Operation: "creating", Type: "pulumi-nodejs:dynamic:Resource", Name: "slow"}}
	if !stack.Checked || stack.PendingOperations != 1 || !slices.Equal(stack.Pending, want) {
		t.Errorf("want %+v pending, got %+v", want, stack)
	}
}

func assertStale(t *testing.T, stack report.StackRecovery, lock string) {
	t.Helper()
	if stack.Lock.State != report.LockStale || stack.Lock.ID != lock || stack.Lock.Holder == "" || stack.Lock.Taken.IsZero() {
		t.Errorf("want the stale lock %s, got %+v", lock, stack.Lock)
	}
}

func killedInMidCreate(p *project) {
	d := p.w.StartDaemon()
	dead := p.startCreate()
	p.crash(d, dead)
	var others []string
	if _, canHaveTwo := p.backend.(selfManaged); canHaveTwo {
		others = []string{p.backend.lock(teammate())}
	}

	stack := p.theOneListed()
	assertStale(p.t, stack, dead.lock)
	assertSlowIsPending(p.t, stack)
	if len(stack.WaitFor) == 0 || len(stack.OtherLocks) != len(others) {
		p.t.Errorf("want a provider to wait for, and the other locks %q", others)
	}
	assertContains(p.t, p.expect(0, "recover").Stdout, stack.Lock.Holder, "slow", "reaperd unlock")

	p.expect(1, "unlock", "--yes", "--force") // The provider may still be at work.
	p.assertLocks(append(others, dead.lock)...)
	p.endLeftovers(dead)
	p.expect(2, "unlock")
	p.expect(1, "unlock", "--yes") // The next deploy could create "slow" twice.
	p.assertLocks(append(others, dead.lock)...)
	p.expect(len(others), "unlock", "--yes", "--force") // It exits 0 only if no lock is left.
	p.assertLocks(others...)
	removals := slices.DeleteFunc(p.w.History(), func(action report.Action) bool { return action.Action != report.ActionUnlock })
	if len(removals) != 1 || !strings.Contains(removals[0].Detail, dead.lock) {
		p.t.Errorf("the history has %+v", removals)
	}

	for _, lock := range others {
		p.expect(1, "unlock", "--yes", "--force")
		p.assertLocks(others...)
		p.backend.release(lock)
	}
	p.repair()
	p.assertNoneListed()
	d.WaitMetric(0, needingRecovery)
	p.assertNoSecretIsKept(d)
}

// Only the orphans tell of the run, until the first command has recorded it.
func killedWithNoDaemon(p *project) {
	dead := p.startCreate()
	dead.cli.Kill()
	if p.cli == standInCLI {
		dead.program.Kill() // The real host does that, and then no orphan names the stack.
	}
	stack := p.theOneListed()
	p.endLeftovers(dead)
	if _, isSelfManaged := p.backend.(selfManaged); !isSelfManaged {
		assertStale(p.t, stack, dead.lock) // The CLI's log is named after the update.
		p.expect(0, "unlock", "--yes", "--force")
		p.assertLocks()
		return
	}
	if stack.Lock.State != report.LockUnknown || stack.Lock.ID != dead.lock || stack.Lock.Holder == "" || stack.Lock.Taken.IsZero() {
		p.t.Errorf("want the unknown lock %s, got %+v", dead.lock, stack.Lock)
	}
	p.expect(1, "unlock", "--yes", "--force")
	p.assertLocks(dead.lock)
	unlock := p.command(h.Binary(), "unlock")
	unlock.Dir = p.w.Home
	if result := p.w.RunCommand(p.w.Answering("y", unlock)); result.Code != 0 {
		p.t.Errorf("after a yes: %v", result)
	}
	p.assertLocks()
}

func killedWhole(p *project) {
	d := p.w.StartDaemon()
	dead := p.startCreate()
	d.WaitScans(3)
	dead.killWhole()
	stack := p.theOneListed()
	assertStale(p.t, stack, dead.lock)
	assertSlowIsPending(p.t, stack)
	d.WaitMetric(1, needingRecovery)

	d.Shutdown()
	if restarted := p.w.StartDaemon(); restarted.Metric(needingRecovery) != 1 {
		p.t.Error("the stack is not announced as soon as the daemon is back")
	}
}

func liveUpdateIsHeld(p *project) {
	d := p.w.StartDaemon()
	live := p.startCreate()
	d.WaitScans(3)
	for _, args := range [][]string{{"unlock", "--yes", "--force"}, {"unlock", "--yes", "--force", "--lock", live.lock}} {
		inProject := p.w.RunCommand(p.command(h.Binary(), args...))
		if inProject.Code == 0 {
			p.t.Errorf("%v: %v", args, inProject)
		}
		p.assertLocks(live.lock)
	}
	p.assertNoneListed()
	if d.Metric(needingRecovery) != 0 {
		p.t.Error("a live update is announced")
	}
}

func repairedByThePerson(p *project) {
	d := p.w.StartDaemon()
	dead := p.startCreate()
	p.crash(d, dead)
	p.endLeftovers(dead)
	p.backend.release(dead.lock)
	stack := p.theOneListed()
	assertSlowIsPending(p.t, stack)
	if stack.Lock.State != report.LockNone {
		p.t.Errorf("the lock is %+v", stack.Lock)
	}
	p.backend.setPending(false)
	p.assertNoneListed()
	d.WaitMetric(0, needingRecovery)
}
