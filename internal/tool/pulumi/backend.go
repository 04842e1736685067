package pulumi

import (
	"context"
	"errors"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/remote"
	"github.com/reaperd/reaperd/internal/tool/storage"
)

// backend is one project's part of a backend. It is not safe for concurrent use.
type backend interface {
	// stacks lists the project's stacks, and lockedStacks those that may have a lock.
	stacks() ([]string, error)
	lockedStacks() ([]string, error)
	// locks returns a stack's locks, each with the verdict that the runs and the host allow.
	locks(stack string, runs []tool.Run, host tool.Host) ([]tool.Lock, error)
	// state gives fs.ErrNotExist for a stack that does not exist.
	state(stack string) (tool.State, error)
	// unlock removes that lock, and no other.
	unlock(stack string, lock *tool.Lock) error
	// isLegacy is true of the layout from before Pulumi 3.61, in which all projects share one set of stacks.
	isLegacy() bool
	close()
}

// openBackend opens the backend of a completed run. It fills in the run's project or organization if only the backend knows it.
func openBackend(ctx context.Context, run *report.Run, host tool.Host) (backend, error) {
	if run.Backend.Kind == report.BackendFile {
		return openSelfManaged(storage.Folder{Path: run.Backend.Path, UID: run.UID}, run)
	}
	kind := remote.KindOf(run.Backend.URL)
	if kind == remote.KindOther {
		return nil, errors.New("reaperd does not read this kind of backend")
	}
	if err := host.MayReadRemotely(run); err != nil {
		return nil, err
	}
	if kind == remote.KindCloud {
		return openCloud(ctx, run)
	}
	if err := checkEndpoint(run.Backend); err != nil {
		return nil, err
	}
	bucket, err := remote.OpenBucket(ctx, run.Backend.URL, remote.AWS{Profile: run.Backend.Profile, Region: run.Backend.Region})
	if err != nil {
		return nil, err
	}
	opened, err := openSelfManaged(bucket, run)
	if err != nil {
		_ = bucket.Close()
	}
	return opened, err
}
