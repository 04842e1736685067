package doctor

import "os"

func checkPrivileges() Findings { return Findings{judgeUser(os.Geteuid())} }
func checkVisibility() Findings { return nil } // macOS lists every process to everyone
