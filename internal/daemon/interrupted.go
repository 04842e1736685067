package daemon

import (
	"context"
	"time"

	"github.com/reaperd/reaperd/internal/setup/config"
)

// InterruptedCLIs lists the pids of the CLIs that a running daemon has interrupted. It does not wait long for an answer,
// since whoever cancels a job is in a hurry.
func InterruptedCLIs(ctx context.Context, loaded config.Loaded) (clis []int) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	status, _ := Find(ctx, loaded) // Most hosts have no daemon.
	if status == nil {
		return nil
	}
	for _, update := range status.Updates {
		if update.Interrupted {
			clis = append(clis, update.PID)
		}
	}
	return clis
}
