package output

import "github.com/reaperd/reaperd/pkg/scan"

func openReadingEnd(*scan.Snapshot, int, int, scan.Stream) (readingEnd, error) {
	return nil, ErrCannotHold
}
