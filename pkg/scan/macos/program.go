package macos

import (
	"syscall"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Program says what the process really runs.
func (s *System) Program(pid int) (proc.Program, error) {
	const (
		pathFlavor = 11  // PROC_PIDPATHINFO
		ignoredAt  = 232 // p_sigignore in struct kinfo_proc
		caughtAt   = 236 // p_sigcatch
		sigusr1    = 30  // Linux has another number for it.
	)
	// This flavor gives no length, only a terminated string.
	path := make([]byte, maxPath)
	if _, err := s.kernel.ProcInfo(callPIDInfo, pid, pathFlavor, 0, path); err != nil {
		return proc.Program{}, readError("the executable's path", err)
	}
	row, err := s.kernel.rows(1, kernProcPID, int32(pid))
	if err != nil {
		return proc.Program{}, err
	}
	if len(row) == 0 {
		return proc.Program{}, proc.ErrGone
	}
	return proc.Program{
		Path:        cString(path),
		CatchesUSR1: order.Uint32(row[caughtAt:])&(1<<(sigusr1-1)) != 0,
		IgnoresPipe: order.Uint32(row[ignoredAt:])&(1<<(syscall.SIGPIPE-1)) != 0,
	}, nil
}
