package daemon

import (
	"os"

	"golang.org/x/sys/unix"
)

// forbidCoreDumps keeps the arguments and environments that the daemon has read out of core dumps, however it was
// started. PR_SET_DUMPABLE would too, but it closes the daemon's /proc entry to its own user: the self-test could not
// read it, and `reaperd interrupt` could not find the daemon's socket.
//
// Each step can be refused where the other works, so neither failure is an error.
func forbidCoreDumps() {
	// Linux ignores a limit of 0 when it pipes the dump to a program, but takes a limit of 1 to mean no dump. No dump
	// file fits in 1 byte either.
	_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{Cur: 1, Max: 1})
	// That call fails if the hard limit is 0. This filter leaves all memory out of a dump that is made anyway.
	_ = os.WriteFile("/proc/self/coredump_filter", []byte("0"), 0)
}
