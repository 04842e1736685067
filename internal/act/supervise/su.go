package supervise

import (
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// findShellOfSu returns the shell that `su -c` has started, if that is waiting for exec. Otherwise it returns the zero ID.
//
// su gives its command a session of its own, so no signal to the job's process group reaches exec. su answers such a
// signal by killing that one shell, whose end is therefore the only sign of a cancel. GitLab's shell executor runs each
// job in this way.
func findShellOfSu(front *front) proc.ID {
	// A script starts its background jobs with SIGINT ignored, and those are meant to outlive it. So is one under nohup.
	isDetached := slices.Contains(front.ignored, syscall.SIGINT) || slices.Contains(front.ignored, syscall.SIGHUP)
	session, err := unix.Getsid(0)
	if isDetached || err != nil {
		return proc.ID{}
	}
	scanner, err := scan.New()
	if err != nil {
		return proc.ID{}
	}
	leader, err := scanner.Read(session)
	if err != nil || !rules.IsShell(leader.Name) {
		return proc.ID{}
	}
	starter, err := scanner.Read(leader.PPID)
	if err != nil || (starter.Name != "su" && starter.Name != "runuser") {
		return proc.ID{}
	}
	return leader.ID
}
