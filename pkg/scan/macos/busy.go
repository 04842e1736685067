package macos

// Busy reads the kernel's count of the threads that are running or runnable.
func (s *System) Busy(pid int) (bool, error) {
	const (
		taskInfo   = 4 // PROC_PIDTASKINFO
		size       = 96
		runnableAt = 88
	)
	raw, err := s.kernel.record(callPIDInfo, pid, taskInfo, 0, size)
	if err != nil {
		return false, readError("the threads", err)
	}
	return intAt(raw, runnableAt) > 0, nil
}
