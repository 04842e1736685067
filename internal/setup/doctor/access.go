package doctor

import (
	"fmt"
	"slices"
	"strings"
)

// capabilities is a set of Linux capabilities, a bit each.
type capabilities uint64

const (
	capDACReadSearch capabilities = 1 << 2
	capKill          capabilities = 1 << 5
	capSysPtrace     capabilities = 1 << 19
	capsNeeded                    = capDACReadSearch | capKill | capSysPtrace
)

const installForAll = "`sudo reaperd service install --system`"

// judgePrivileges says whose orphans a process with these capabilities can end.
func judgePrivileges(uid int, held capabilities) Finding {
	const check = "privileges"
	var lacking []string
	for name, bit := range map[string]capabilities{
		"CAP_KILL": capKill, "CAP_SYS_PTRACE": capSysPtrace, "CAP_DAC_READ_SEARCH": capDACReadSearch,
	} {
		if held&bit == 0 {
			lacking = append(lacking, name)
		}
	}
	slices.Sort(lacking)
	switch {
	case len(lacking) == 0:
		return Finding{Level: OK, Check: check, Detail: fmt.Sprintf("uid %d can judge and end every user's orphans", uid)}
	case uid == 0:
		// This is only a warning, because in a container with the usual capabilities all processes are usually root's
		// own.
		return Finding{Level: Warning, Check: check, Detail: "root without " + strings.Join(lacking, " and ") + ": other users' orphans are left alone",
			Fix: "grant the same to the container or unit, as with `docker run --cap-add`"}
	}
	return Finding{Level: OK, Check: check,
		Detail: fmt.Sprintf("uid %d can end only its own orphans; %s covers every user", uid, installForAll)}
}

// judgeUser is judgePrivileges for macOS, where root has every privilege and other users have none.
func judgeUser(uid int) Finding {
	if uid == 0 {
		return judgePrivileges(uid, capsNeeded)
	}
	return judgePrivileges(uid, 0)
}

// hidepid returns the option with which the topmost mount of /proc hides processes, or "".
func hidepid(mountinfo string) string {
	const mountPointField = 4
	found := ""
	for line := range strings.Lines(mountinfo) {
		fields := strings.Fields(line)
		if len(fields) <= mountPointField || fields[mountPointField] != "/proc" {
			continue
		}
		found = ""
		for option := range strings.SplitSeq(fields[len(fields)-1], ",") {
			value, ok := strings.CutPrefix(option, "hidepid=")
			if ok && value != "0" && value != "off" {
				found = option
			}
		}
	}
	return found
}

// judgeVisibility warns if some processes are hidden. hiding is the hidepid option of /proc, if any. seesInit says
// whether pid 1, which is root's, can be read in spite of it.
func judgeVisibility(hiding string, seesInit, hostNamespace bool) Findings {
	const check = "visibility"
	var findings Findings
	if hiding != "" && !seesInit {
		findings = append(findings, Finding{Level: Warning, Check: check,
			Detail: "/proc is mounted with " + hiding + ": other users' processes are hidden, and an orphan whose proof needs one is left alone",
			Fix:    "use " + installForAll + ", or join the group that the mount's gid= names"})
	}
	if !hostNamespace {
		findings = append(findings, Finding{Level: Warning, Check: check, Detail: "this is a container's PID namespace: the host's processes are hidden",
			Fix: "to cover the host, run it there or in the host's PID namespace (`hostPID: true`, `docker run --pid=host`)"})
	}
	if findings == nil {
		return Findings{{Level: OK, Check: check, Detail: "every process of the host is listed"}}
	}
	return findings
}
