package supervise

import "golang.org/x/sys/unix"

const getTerminalSettings = unix.TIOCGETA

func wasIgnoredAtStart(unix.Signal) bool { return false }

func restoreDefaultAction(unix.Signal) bool { return false }

func becomeSubreaper() error { return nil }

func witnessAttributes() *unix.SysProcAttr { return &unix.SysProcAttr{Setpgid: true} }

// maskStops does nothing, since Go cannot block a signal here without cgo. So Ctrl-Z during a fork can still hang exec.
func maskStops(bool) (restore func()) { return func() {} }
