package supervise

import "golang.org/x/sys/unix"

const getTerminalSettings = unix.TIOCGETA

func wasIgnoredAtStart(unix.Signal) bool { return false }

func becomeSubreaper() error { return nil }

func witnessAttributes() *unix.SysProcAttr { return &unix.SysProcAttr{Setpgid: true} }

// blockStops does nothing, since Go cannot block a signal here without cgo. So Ctrl-Z during a fork can still hang exec.
func blockStops() (restore func()) { return func() {} }

func unblockStops() (restore func()) { return func() {} }
