package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shirou/gopsutil/v3/process"

	"github.com/reaperd/reaperd/pkg/scan"
)

// processCount compares reaperd's reading of the process table with gopsutil's, which shares no code with it.
type processCount struct {
	listed     int   // by gopsutil
	read       int   // by reaperd, with their arguments
	unreadable int   // by reaperd; without root, other users' are left out
	missed     []int // listed and readable, yet not found by the scan
}

func checkProcessCount(ctx context.Context, scanner *scan.Scanner) Finding {
	scanner.Watch(func([]string, string) bool { return true })
	// A process in the middle of an exec can slip through one scan, but not through two.
	first, firstErr := countProcesses(ctx, scanner)
	second, secondErr := countProcesses(ctx, scanner)
	if err := errors.Join(firstErr, secondErr); err != nil {
		return Finding{Level: Fault, Check: "processes", Detail: err.Error(), Fix: "run it where the process table can be listed; on Linux, mount /proc"}
	}
	second.missed = slices.DeleteFunc(second.missed, func(pid int) bool { return !slices.Contains(first.missed, pid) })
	return judgeProcessCount(second)
}

func countProcesses(ctx context.Context, scanner *scan.Scanner) (processCount, error) {
	pids, err := process.PidsWithContext(ctx)
	if err != nil {
		return processCount{}, err
	}
	snapshot, err := scanner.Rescan()
	if err != nil {
		return processCount{}, err
	}
	c := processCount{listed: len(pids), read: len(snapshot.Watched()), unreadable: snapshot.Unreadable()}
	for _, pid := range pids {
		if _, found := slices.BinarySearch(snapshot.Watched(), int(pid)); found {
			continue
		}
		if _, err := snapshot.Args(int(pid)); err == nil {
			c.missed = append(c.missed, int(pid))
		}
	}
	return c, nil
}

func judgeProcessCount(c processCount) Finding {
	const check = "processes"
	detail := fmt.Sprintf("can read %d of %d (the total counts kernel threads, and any that need root)", c.read, c.listed)
	switch {
	case len(c.missed) > 0:
		return Finding{Level: Fault, Check: check, Detail: fmt.Sprintf("%s; the scan misses %d, such as pid %d", detail, len(c.missed), c.missed[0]),
			Fix: "report this output as a bug"}
	case c.unreadable > 0:
		return Finding{Level: Warning, Check: check, Detail: fmt.Sprintf("%s; %d cannot be read, and are left alone", detail, c.unreadable),
			Fix: "look for processes stuck in the kernel (state D or U in ps), or a security module that denies the read"}
	}
	return Finding{Level: OK, Check: check, Detail: detail}
}
