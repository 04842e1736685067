package scan

import "os"

// SelfView is what a process gets when it asks for its own pid and host name. In a container both can differ from ours.
type SelfView struct {
	PID int `json:"pid"`
	// Host is empty if the process has a host name of its own, which cannot be read from outside.
	Host string `json:"host,omitempty"`
}

// namespaces is a system on which processes can have pids and host names of their own.
type namespaces interface {
	InnermostPID(pid int) (int, error)
	SharesHostName(pid int) (bool, error)
}

// SelfView reads the process afresh. It returns ErrGone if the process has exited.
func (s *Scanner) SelfView(pid int) (SelfView, error) {
	host, err := os.Hostname()
	if err != nil {
		return SelfView{}, err
	}
	system, hasNamespaces := s.system().(namespaces)
	if !hasNamespaces {
		return SelfView{PID: pid, Host: host}, nil
	}
	innermost, err := guarded(s.guard, "innermost pid", pid, system.InnermostPID)
	if err != nil {
		return SelfView{}, err
	}
	shared, err := guarded(s.guard, "host name", pid, system.SharesHostName)
	if err != nil || !shared {
		host = ""
	}
	return SelfView{PID: innermost, Host: host}, nil
}
