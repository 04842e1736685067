package policy

import (
	"errors"

	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/updates"
)

// Tools answers the questions about a run that depend on its tool or on its files. The judge reads no file itself.
type Tools interface {
	// Locate is the [runs.Locator].
	Locate(known runs.Place, seen runs.Sighting) runs.Place
	// Checkpoint says what a running update has in flight. With afresh, the answer must not rest on an earlier call's
	// read. It must not hold up the look for long: while it has no answer it returns [updates.ErrReading].
	Checkpoint(run Run, afresh bool) (updates.Checkpoint, error)
}

func (j *Judge) locator() runs.Locator {
	if j.Tools == nil {
		return nil
	}
	return j.Tools.Locate
}

func (j *Judge) checkpoint(run Run, afresh bool) (updates.Checkpoint, error) {
	if j.Tools == nil {
		return updates.Checkpoint{}, errors.New("the judge has no way to read checkpoints")
	}
	return j.Tools.Checkpoint(run, afresh)
}
