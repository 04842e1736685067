package signalling

import (
	"testing"

	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/test/internal/harness"
)

func TestOnlyTheSessionOfAChildIsEnded(t *testing.T) {
	w := harness.New(t)
	helper := w.Start(harness.Spec{Argv: []string{"helper"}, Session: true})
	inOwnGroup := helper.Start(harness.Spec{Argv: []string{"timeout"}, Group: true})
	detached := helper.Start(harness.Spec{Argv: []string{"daemon"}, Session: true})
	inOurSession := w.Start(harness.Spec{Argv: []string{"job"}, Group: true})
	for _, refused := range []*harness.Process{detached, inOurSession} {
		if kill.EndOwnSession(refused.PID) == nil {
			t.Errorf("ended the session of %v", refused)
		}
	}
	if err := kill.EndOwnSession(helper.PID); err != nil {
		t.Fatal(err)
	}
	helper.WaitGone()
	inOwnGroup.WaitGone()
	detached.AssertUntouched()
	inOurSession.AssertUntouched()
}
