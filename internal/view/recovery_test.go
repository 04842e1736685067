package view

import (
	"regexp"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

func TestEachOfSeveralUnlockingsStandsUnderItsOwnStack(t *testing.T) {
	results := []report.Unlocking{
		{Stack: report.StackRecovery{Project: "shop", Stack: "dev"}, Removes: &report.Lock{ID: "1"}, Refusal: "the answer was no"},
		{Stack: report.StackRecovery{Project: "shop", Stack: "prod"}, Removes: &report.Lock{ID: "2"}, Done: true},
	}
	var out strings.Builder
	PrintUnlockings(terminal.NewPrinter(&out), results, nil, true)
	if !regexp.MustCompile(`shop/dev\s+Not unlocked.*\s+shop/prod\s+Removed the lock 2`).MatchString(out.String()) {
		t.Errorf("got:\n%s", &out)
	}
}

func TestAJobSaysThatALockNeedsAPersonAndNotOnlyForce(t *testing.T) {
	stack := report.StackRecovery{Project: "shop", Stack: "dev", Checked: true}
	refused := report.Unlocking{Stack: stack, NeedsWord: true, Risk: "1 create was in flight", Refusal: "its lock is not proved dead"}
	var out strings.Builder
	printJobStack(terminal.NewPrinter(&out), &report.Job{Unlockings: []report.Unlocking{refused}}, &stack)
	assertSays(t, out.String(), refused.Refusal)
}
