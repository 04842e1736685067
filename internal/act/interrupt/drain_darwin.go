package interrupt

import "github.com/reaperd/reaperd/pkg/scan/proc"

// startDrain has nothing to do, since macOS offers no way to open another process's pipe.
func startDrain(proc.ID, int, proc.Stream) error { return nil }
