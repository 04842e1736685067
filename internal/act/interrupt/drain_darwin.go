package interrupt

import "github.com/reaperd/reaperd/pkg/scan"

// startDrain has nothing to do, since macOS offers no way to open another process's pipe.
func startDrain(scan.ID, int, scan.Stream) error { return nil }
