package doctor

import (
	"os"

	"golang.org/x/sys/unix"
)

func checkPrivileges() Findings {
	var sets [2]unix.CapUserData // version 3 has two words; all that matter are in the first
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return Findings{{Warning, "privileges", "capget: " + err.Error(), "allow that call in the seccomp filter"}}
	}
	return Findings{judgePrivileges(os.Geteuid(), capabilities(sets[0].Effective))}
}

func checkVisibility() Findings {
	const hostPIDNamespace = "pid:[4026531836]" // PROC_PID_INIT_INO, which the kernel fixes
	mountinfo, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return Findings{{Fault, "visibility", err.Error(), "mount the /proc of this PID namespace"}}
	}
	_, initErr := os.ReadFile("/proc/1/stat")
	namespace, err := os.Readlink("/proc/self/ns/pid") // absent from a kernel without namespaces
	return judgeVisibility(hidepid(string(mountinfo)), initErr == nil, err != nil || namespace == hostPIDNamespace)
}
