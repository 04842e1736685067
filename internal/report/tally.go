package report

import "github.com/reaperd/reaperd/pkg/policy/rules"

// Tally adds up some actions.
type Tally struct {
	// Actions counts them all, and each is in one of the counts that follow.
	Actions                      int
	Ended, Interrupted, Unlocked int
	Sent, DryRun, Failed, Spared int
	// FreedBytes and FreedCores are what the ended processes were using.
	FreedBytes uint64
	FreedCores float64
}

// TallyOf adds up the actions.
func TallyOf(actions []Action) Tally {
	var tally Tally
	for i := range actions {
		tally.Add(&actions[i])
	}
	return tally
}

// Add counts one more action.
func (t *Tally) Add(action *Action) {
	t.Actions++
	switch {
	case action.Outcome == DryRun:
		t.DryRun++
	case action.Outcome == Failed:
		t.Failed++
	case action.Outcome == Spared:
		t.Spared++
	case action.Action == ActionUnlock:
		t.Unlocked++
	case action.Action != string(rules.Terminate):
		t.Interrupted++
	case action.Outcome == Ended:
		t.Ended++
		t.FreedBytes += action.MemoryBytes
		t.FreedCores += action.CPUCores
	default:
		t.Sent++
	}
}

// ForgetSent takes back a signal whose outcome has become known, and is counted in its place.
func (t *Tally) ForgetSent() {
	t.Actions--
	t.Sent--
}

// Tallies add up a whole history, of which a status lists only the newest actions.
type Tallies struct {
	All Tally
	// ByRun has an entry for the run of each action that is listed.
	ByRun map[string]Tally
}
