package doctor

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func checkPrivileges() Findings {
	var sets [2]unix.CapUserData // version 3 has two words; all that matter are in the first
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return Findings{{Level: Warning, Check: "privileges", Detail: "capget: " + err.Error(), Fix: "allow that call in the seccomp filter"}}
	}
	findings := Findings{judgePrivileges(os.Geteuid(), capabilities(sets[0].Effective))}
	err := tryBorrowing()
	if err != nil && os.Geteuid() == 0 {
		findings = append(findings, Finding{Level: Warning, Check: "privileges",
			Detail: "pidfd_getfd: " + err.Error() + "; without CAP_DAC_OVERRIDE, other users' pipes cannot be read and their plugins are left alone",
			Fix:    "allow that call, or add CapabilityBoundingSet=CAP_DAC_OVERRIDE with `sudo systemctl edit reaperd`"})
	}
	return findings
}

// tryBorrowing makes the call with which the system's service reads another user's pipe.
func tryBorrowing() error {
	// The Yama security module always lets a process trace itself, so the trial below would not notice that it forbids
	// tracing others.
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	if string(scope) == "3\n" {
		return errors.New("kernel.yama.ptrace_scope is 3")
	}
	pidfd, err := unix.PidfdOpen(os.Getpid(), 0)
	if err != nil {
		return err
	}
	borrowed, err := unix.PidfdGetfd(pidfd, pidfd, 0)
	if err == nil {
		err = unix.Close(borrowed)
	}
	return errors.Join(err, unix.Close(pidfd))
}

func checkVisibility() Findings {
	const hostPIDNamespace = "pid:[4026531836]" // PROC_PID_INIT_INO, which the kernel fixes
	mountinfo, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return Findings{{Level: Fault, Check: "visibility", Detail: err.Error(), Fix: "mount the /proc of this PID namespace"}}
	}
	_, initErr := os.ReadFile("/proc/1/stat")
	namespace, err := os.Readlink("/proc/self/ns/pid") // absent from a kernel without namespaces
	return judgeVisibility(hidepid(string(mountinfo)), initErr == nil, err != nil || namespace == hostPIDNamespace)
}
