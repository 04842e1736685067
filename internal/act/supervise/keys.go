package supervise

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// keyWatch tells whether any key has been read from exec's stdin. Linux notes each read in the terminal's access time.
type keyWatch struct {
	// untouched is the access time for as long as no key has been read. It is zero if that cannot be told.
	untouched unix.Timespec
}

// watchKeys sets the access time back, because the kernel changes it only when it is some seconds out of date.
func watchKeys() keyWatch {
	const setBack = 16 * time.Second
	var stat unix.Stat_t
	if runtime.GOOS != "linux" || !term.IsTerminal(0) || unix.Fstat(0, &stat) != nil {
		return keyWatch{}
	}
	earlier := time.Now().Add(-setBack).Truncate(time.Second).UnixNano()
	if err := unix.Futimes(0, []unix.Timeval{unix.NsecToTimeval(earlier), unix.NsecToTimeval(stat.Mtim.Nano())}); err != nil {
		return keyWatch{}
	}
	return keyWatch{untouched: unix.NsecToTimespec(earlier)}
}

func (k keyWatch) isSureOfNone() bool {
	var stat unix.Stat_t
	return k.untouched != unix.Timespec{} && unix.Fstat(0, &stat) == nil && stat.Atim == k.untouched
}

// mayHaveReadCtrlC is for a display such as Pulumi's. That turns the terminal's signals off, reads Ctrl-C as a key, and
// sends the SIGINT to its own process alone.
func (j *job) mayHaveReadCtrlC() bool {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	t := j.terminal
	if t == nil || !t.lent {
		return false
	}
	settings, err := unix.IoctlGetTermios(t.fd, getTerminalSettings)
	makesSignals := err == nil && settings.Lflag&unix.ISIG != 0
	return !makesSignals && !t.keys.isSureOfNone()
}
