package output

import (
	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

func openReadingEnd(*scan.Snapshot, int, int, proc.Stream) (readingEnd, error) {
	return nil, ErrCannotHold
}
