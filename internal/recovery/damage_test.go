package recovery

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
)

func hasDamage(lock string, pending int, unlockable bool) func(*report.Status) bool {
	return func(status *report.Status) bool {
		if len(status.Runs) != 1 || status.Runs[0].Damage == nil {
			return false
		}
		damage := status.Runs[0].Damage
		return damage.Lock == lock && damage.PendingOperations == pending && damage.Unlockable == unlockable
	}
}

func TestAStatusSaysWhatIsDamagedAndFollowsAnUnlock(t *testing.T) {
	s := newScene(t)
	s.checkpoint("dev", "creating")
	lock := s.lock("dev", deadPID)
	tracker := s.newTracker()
	observeUntil(t, tracker, []report.Run{s.run("a", "running", "dev")}, "the record", func(*report.Status) bool { return len(s.stored()) == 1 })
	observeUntil(t, tracker, nil, "the dead lock", hasDamage(report.LockStale, 1, true))
	if found := tracker.Records(callerUID)[0].Found; found != (Found{Lock: report.LockStale, Pending: 1}) {
		t.Errorf("the record holds %+v", found)
	}
	s.must(os.Remove(lock))
	observeUntil(t, tracker, nil, "the lock to go", hasDamage(report.LockNone, 1, false))
}

func TestTheDamageOfARemoteStackIsWhatACommandLastFound(t *testing.T) {
	s := newScene(t)
	s.store(s.killedRemotely())
	tracker := s.newTracker()
	observeUntil(t, tracker, nil, "the unread stack", hasDamage(report.LockUnknown, 0, false))
	for _, lock := range []string{report.LockStale, report.LockNone} {
		told := tracker.Records(callerUID)
		told[0].Outcome = Damaged
		told[0].Found = Found{Lock: lock, Pending: 2}
		told[0].Checked = time.Now()
		tracker.Learn(callerUID, told)
		observeUntil(t, tracker, nil, "the lock to be "+lock, hasDamage(lock, 2, lock == report.LockStale))
	}
}

func TestAPresumedLockIsStoredAsSuchAndIsNeverCalledUnlockable(t *testing.T) {
	s := newScene(t)
	orphans, _ := s.orphansBesideLock()
	s.store(orphans)
	s.record(statusOf())
	stored := s.stored()
	if len(stored) != 1 || stored[0].Found != (Found{Lock: report.LockUnknown, Presumed: true}) {
		t.Fatalf("got %+v", stored)
	}
	if result, _ := s.unlock(Unlocker{Force: true}, statusOf(), Scope{}); result.Done || !result.NeedsWord {
		t.Errorf("once the record is read again: %+v", result)
	}

	// A daemon that cannot read the backend goes by the stored reading alone. Older records lack the field.
	for found, isPresumed := range map[string]bool{`{"lock":"unknown","presumed":true}`: true, `{"lock":"unknown"}`: false} {
		s := newScene(t)
		record := s.killedRemotely()
		s.must(json.Unmarshal([]byte(found), &record.Found))
		record.Outcome = Damaged
		record.Checked = time.Now()
		s.store(record)
		observeUntil(t, s.newTracker(), nil, "the reading "+found, func(status *report.Status) bool {
			if !hasDamage(report.LockUnknown, 0, false)(status) {
				return false
			}
			damage := status.Runs[0].Damage
			return damage.Presumed == isPresumed && strings.Contains(damage.Summary, presumedLockWords) == isPresumed
		})
	}
}
