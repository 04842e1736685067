package supervise

import "syscall"

func becomeSubreaper() error { return nil }

// holdStops does nothing, since Go cannot block a signal here without cgo. So Ctrl-Z during a fork can still hang exec.
func holdStops() (release func()) { return func() {} }

var forkCommand = syscall.ForkExec

func runIfLauncher() {}
