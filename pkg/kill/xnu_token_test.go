package kill

import (
	"encoding/binary"
	"errors"
	"slices"
	"syscall"
	"testing"

	"github.com/reaperd/reaperd/pkg/scan"
)

const xnuSelf, xnuVictim = 50, 70

// xnuFake answers as xnu's bsd/kern/proc_info.c does.
type xnuFake struct {
	versions       map[int]uint32
	old            bool // before macOS 14.2
	ignoresVersion bool
	refusal        error
	byToken, byPID []int
}

func newXNUFake() *xnuFake {
	return &xnuFake{versions: map[int]uint32{xnuSelf: 500, xnuVictim: 700}}
}

func (f *xnuFake) sender() xnuSender {
	return xnuSender{procInfo: f.procInfo, self: xnuSelf, kill: func(pid int, _ syscall.Signal) error {
		return f.deliver(&f.byPID, pid)
	}}
}

func (f *xnuFake) procInfo(call, pid, flavor, _ int, buffer []byte) (int, error) {
	switch {
	case call == 2 && flavor == 17 && len(buffer) >= 56:
		if f.versions[pid] == 0 {
			return 0, syscall.ESRCH
		}
		binary.LittleEndian.PutUint32(buffer[32:], f.versions[pid])
		return 56, nil
	case call == 0x11 && !f.old && flavor > 0 && len(buffer) == 32:
		target := int(binary.LittleEndian.Uint32(buffer[5*4:]))
		if !f.ignoresVersion && f.versions[target] != binary.LittleEndian.Uint32(buffer[7*4:]) {
			return 0, syscall.ESRCH
		}
		return 0, f.deliver(&f.byToken, target)
	}
	return 0, syscall.EINVAL
}

func (f *xnuFake) deliver(record *[]int, pid int) error {
	if f.versions[pid] == 0 {
		return syscall.ESRCH
	}
	if f.refusal == nil {
		*record = append(*record, pid)
	}
	return f.refusal
}

func TestXNUSend(t *testing.T) {
	errChanged := errors.New("another process")
	same := func(*xnuFake, int) error { return nil }
	exits := func(f *xnuFake, _ int) error { delete(f.versions, xnuVictim); return nil }
	// Each changes the kernel just after the identity check, which is the worst moment.
	changesOnce := func(then error) func(*xnuFake, int) error {
		return func(f *xnuFake, check int) error {
			if check > 1 {
				return then
			}
			f.versions[xnuVictim]++
			return nil
		}
	}
	for name, test := range map[string]struct {
		old            bool
		refusal        error
		stillSame      func(f *xnuFake, check int) error
		want           error
		byToken, byPID int
	}{
		"plain":                  {stillSame: same, byToken: 1},
		"exec":                   {stillSame: changesOnce(nil), byToken: 1},
		"pid reused":             {stillSame: changesOnce(errChanged), want: errChanged},
		"exit":                   {stillSame: exits, want: scan.ErrGone},
		"denied":                 {stillSame: same, refusal: syscall.EPERM, want: scan.ErrDenied},
		"no fall-back on EINVAL": {stillSame: same, refusal: syscall.EINVAL, want: syscall.EINVAL},
		"old kernel":             {old: true, stillSame: same, byPID: 1},
		"old kernel, pid reused": {old: true, stillSame: func(*xnuFake, int) error { return errChanged }, want: errChanged},
		"old kernel, exit":       {old: true, stillSame: exits, want: scan.ErrGone},
		"old kernel, denied":     {old: true, stillSame: same, refusal: syscall.EPERM, want: scan.ErrDenied},
	} {
		fake, checks := newXNUFake(), 0
		fake.old, fake.refusal = test.old, test.refusal
		err := fake.sender().send(xnuVictim, syscall.SIGTERM, func() error { checks++; return test.stillSame(fake, checks) })
		victim := []int{xnuVictim}
		if !errors.Is(err, test.want) || !slices.Equal(fake.byToken, victim[:test.byToken]) ||
			!slices.Equal(fake.byPID, victim[:test.byPID]) {
			t.Errorf("%s: got %v, by token %v, by pid %v", name, err, fake.byToken, fake.byPID)
		}
	}
}

func TestXNUEndlessExecsAreNotAnExit(t *testing.T) {
	fake := newXNUFake()
	err := fake.sender().send(xnuVictim, syscall.SIGKILL, func() error { fake.versions[xnuVictim]++; return nil })
	if err == nil || errors.Is(err, scan.ErrGone) || len(fake.byToken)+len(fake.byPID) != 0 {
		t.Errorf("got %v, %+v", err, fake)
	}
}

func TestXNUNeverSignalsAGroup(t *testing.T) {
	for _, pid := range []int{0, -1, -xnuVictim} {
		fake := newXNUFake()
		fake.old, fake.versions[pid] = true, 1
		if err := fake.sender().send(pid, syscall.SIGTERM, func() error { return nil }); err == nil || len(fake.byPID) != 0 {
			t.Errorf("pid %d: got %v, %+v", pid, err, fake)
		}
	}
}

func TestXNUSelfTest(t *testing.T) {
	same := func() error { return nil }
	for _, old := range []bool{false, true} {
		fake := newXNUFake()
		fake.old = old
		err := fake.sender().selfTest(same)
		if err != nil || fake.sender().hasTokens() == old || !slices.Equal(slices.Concat(fake.byToken, fake.byPID), []int{xnuSelf}) {
			t.Errorf("got %v, %+v", err, fake)
		}
	}
	careless := newXNUFake()
	careless.ignoresVersion = true
	if careless.sender().selfTest(same) == nil {
		t.Error("a kernel that ignores the version passed")
	}
}
