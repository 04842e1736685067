package backends

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

var onCloud = map[string]scenario{
	"another organization's stack":       personalStackIsLeftAlone,
	"a teammate's later update":          laterUpdateIsLeftAlone(teammate().user),
	"a later update with the same token": laterUpdateIsLeftAlone("alice"),
}

func TestUnlockOnCloud(t *testing.T) {
	play(t, everywhere, newCloudBackend, standInCLI)
	play(t, onCloud, newCloudBackend, standInCLI)
}

func TestRealCLIUnlockOnCloud(t *testing.T) {
	h.NeedRealTools(t, "pulumi")
	play(t, everywhere, newCloudBackend, realCLI)
	play(t, onCloud, newCloudBackend, realCLI)
}

func personalStackIsLeftAlone(p *project) {
	const personal = "alice/shop/dev"
	cloud := p.backend.(cloudBackend)
	cloud.setState(personal, deployment(false))
	d := p.w.StartDaemon()
	dead := p.startCreate("--yes", "-s", "acme/dev")
	live := cloud.hold(personal, "alice")
	p.crash(d, dead)
	p.endLeftovers(dead)
	if stack := p.theOneListed(); stack.Organization != "acme" {
		p.t.Errorf("the organization is %q", stack.Organization)
	}
	p.expect(0, "unlock", "--yes", "--force")
	p.assertLocks()
	if cloud.holder(personal) != live {
		p.t.Error("the update of the personal stack was cancelled")
	}
}

// The dead update's lease has run out, and the user has begun another on another machine.
func laterUpdateIsLeftAlone(user string) scenario {
	return func(p *project) {
		d := p.w.StartDaemon()
		dead := p.startCreate()
		p.crash(d, dead)
		p.endLeftovers(dead)
		elsewhere := teammate()
		elsewhere.user = user
		later := p.backend.lock(elsewhere)
		p.reaperd("unlock", "--yes", "--force")
		p.reaperd("unlock", "--yes", "--force", "--lock", dead.lock)
		p.assertLocks(later)
		for _, stack := range p.listed() {
			if stack.Lock.State == report.LockStale {
				p.t.Errorf("the later update passes for dead: %+v", stack.Lock)
			}
		}
	}
}

// assertNotChecked expects the crashed stack to be listed with the cause, and to stay locked.
func (p *project) assertNotChecked(dead update, cause string, flags ...string) {
	p.t.Helper()
	stack := p.theOneListed(flags...)
	if stack.Checked || stack.Lock.State != report.LockUnknown || !strings.Contains(stack.NotChecked, cause) {
		p.t.Errorf("want it not checked because of %q, got %+v", cause, stack)
	}
	if flags == nil {
		p.expect(1, "unlock", "--yes", "--force")
	}
	p.assertLocks(dead.lock)
}

func TestAStackThatCannotBeReadIsNotChecked(t *testing.T) {
	p := newProject(t, newCloudBackend, standInCLI)
	d := p.w.StartDaemon()
	dead := p.startCreate()
	p.crash(d, dead)
	p.endLeftovers(dead)
	if seen := p.backend.(cloudBackend).tokensSeen(); len(seen) > 0 {
		t.Errorf("the daemon, or reap, has asked the backend with %q", seen)
	}
	usual := slices.Clone(p.variables)

	p.assertNotChecked(dead, "was not contacted", "--offline")
	p.variables = append(usual, "PULUMI_ACCESS_TOKEN=")
	p.assertNotChecked(dead, "not logged in")
	p.variables = append(usual, "PULUMI_ACCESS_TOKEN=expired-"+secret)
	p.assertNotChecked(dead, "refused your credentials")

	// A copy of reaperd has no second program beside it.
	alone := filepath.Join(p.w.Home, "reaperd")
	binary, err := os.ReadFile(h.Binary())
	must(t, err)
	writeFile(t, alone, string(binary))
	p.variables = append(usual, "PATH=/nowhere")
	assertContains(t, p.w.RunCommand(p.command(alone, "recover")).Stdout, "reaperd-remote is not installed")
	p.variables = usual
	if found := h.Decode[report.Recovery](t, p.w.RunCommand(p.command(alone, "recover", "--json")).Stdout); !found.Runs[0].Checked {
		t.Errorf("the second program was not found on PATH: %+v", found)
	}

	p.expect(0, "recover", "--dismiss")
	d.WaitMetric(0, needingRecovery)
	p.assertLocks(dead.lock)
	p.assertNoSecretIsKept(d)
}
