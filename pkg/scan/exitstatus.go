package scan

import "github.com/reaperd/reaperd/pkg/scan/proc"

// WatchExit must be called while the process lives, and returns ErrGone otherwise. Each watch holds a descriptor until it is
// closed, so the caller limits their number. On macOS only root may watch another user's process.
func (s *Scanner) WatchExit(id proc.ID) (proc.ExitWatch, error) {
	watch, err := s.system().WatchExit(id.PID)
	if err != nil {
		return nil, err
	}
	// The identity is read afterwards, so that the watch is known to be on this process and not on a later one with its pid.
	if _, err := s.State(id); err != nil {
		watch.Close()
		return nil, err
	}
	return watch, nil
}
