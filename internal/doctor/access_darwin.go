package doctor

import "os"

func checkPrivileges() Findings {
	var held capabilities
	if os.Geteuid() == 0 {
		held = capsNeeded // macOS does not split root's powers
	}
	return Findings{judgePrivileges(os.Geteuid(), held)}
}

// checkVisibility has nothing to add: macOS lists every process to everyone.
func checkVisibility() Findings { return nil }
