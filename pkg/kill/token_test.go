package kill

import (
	"encoding/binary"
	"errors"
	"slices"
	"syscall"
	"testing"

	"github.com/reaperd/reaperd/pkg/scan/proc"
	"github.com/reaperd/reaperd/test/macos/simulated"
)

// These tests run against the simulated kernel.

func bootWithVictim(options simulated.Options) (*simulated.Kernel, *simulated.Process) {
	k := simulated.Boot(options)
	return k, k.Self.Spawn(simulated.Spec{Args: []string{"node"}, UID: 501})
}

func TestSendByToken(t *testing.T) {
	errChanged := errors.New("another process")
	type process = *simulated.Process
	same := func(process, int) error { return nil }
	exits := func(p process, _ int) error { p.Exit(); p.Collect(); return nil }
	// Each changes the kernel just after the identity check, which is the worst moment.
	changesOnce := func(then error) func(process, int) error {
		return func(p process, check int) error {
			if check > 1 {
				return then
			}
			p.Exec("python")
			return nil
		}
	}
	for name, test := range map[string]struct {
		old       bool
		uid       uint32
		stillSame func(p process, check int) error
		want      error
	}{
		"plain":                  {stillSame: same},
		"exec":                   {stillSame: changesOnce(nil)},
		"pid reused":             {stillSame: changesOnce(errChanged), want: errChanged},
		"exit":                   {stillSame: exits, want: proc.ErrGone},
		"beginning to exit":      {stillSame: func(p process, _ int) error { p.BeginExit(); return nil }, want: proc.ErrGone},
		"denied":                 {stillSame: same, uid: 502, want: proc.ErrDenied},
		"old kernel":             {old: true, stillSame: same},
		"old kernel, pid reused": {old: true, stillSame: func(process, int) error { return errChanged }, want: errChanged},
		"old kernel, exit":       {old: true, stillSame: exits, want: proc.ErrGone},
		"old kernel, denied":     {old: true, stillSame: same, uid: 502, want: proc.ErrDenied},
	} {
		k, victim := bootWithVictim(simulated.Options{NoAuditTokens: test.old, UID: test.uid})
		checks := 0
		err := byToken{k}.send(victim.PID, syscall.SIGTERM, func() error { checks++; return test.stillSame(victim, checks) })
		var want []simulated.Signal
		if test.want == nil {
			want = []simulated.Signal{{PID: victim.PID, Number: syscall.SIGTERM, ByToken: !test.old}}
		}
		if !errors.Is(err, test.want) || !slices.Equal(k.Signals(), want) {
			t.Errorf("%s: got %v, and %+v", name, err, k.Signals())
		}
	}
}

// meddler has a say in each signal by token. An error is the kernel's answer.
type meddler struct {
	*simulated.Kernel
	meddle func(signal syscall.Signal, token []byte) error
}

func (m meddler) ProcInfo(call, pid, flavor, arg int, buffer []byte) (int, error) {
	if call == xnuCallSignal {
		if err := m.meddle(syscall.Signal(flavor), buffer); err != nil {
			return 0, err
		}
	}
	return m.Kernel.ProcInfo(call, pid, flavor, arg, buffer)
}

func TestARefusedTokenIsNoReasonToUseKill(t *testing.T) {
	k, victim := bootWithVictim(simulated.Options{})
	refusing := meddler{k, func(signal syscall.Signal, _ []byte) error {
		return map[syscall.Signal]error{syscall.SIGTERM: syscall.EINVAL}[signal]
	}}
	err := byToken{refusing}.send(victim.PID, syscall.SIGTERM, func() error { return nil })
	if !errors.Is(err, syscall.EINVAL) || !victim.Alive() {
		t.Errorf("got %v, and %+v", err, k.Signals())
	}
}

func TestEndlessExecsAreNotAnExit(t *testing.T) {
	k, victim := bootWithVictim(simulated.Options{})
	err := byToken{k}.send(victim.PID, syscall.SIGKILL, func() error { victim.Exec("shim"); return nil })
	if err == nil || errors.Is(err, proc.ErrGone) || !victim.Alive() {
		t.Errorf("got %v, and %+v", err, k.Signals())
	}
}

func TestNeverSignalsAGroup(t *testing.T) {
	k, victim := bootWithVictim(simulated.Options{NoAuditTokens: true})
	for _, pid := range []int{0, -1, -victim.PID} {
		if err := (byToken{k}).send(pid, syscall.SIGTERM, func() error { return nil }); err == nil {
			t.Errorf("pid %d was accepted", pid)
		}
	}
}

func TestSelfTestByToken(t *testing.T) {
	same := func() error { return nil }
	for _, old := range []bool{false, true} {
		k := simulated.Boot(simulated.Options{NoAuditTokens: old})
		_, atomic := byToken{k}.describe()
		if err := (byToken{k}).selfTest(same); err != nil || atomic == old || !k.Self.Alive() {
			t.Errorf("on an old kernel (%t): %v", old, err)
		}
	}
	k := simulated.Boot(simulated.Options{})
	careless := meddler{k, func(_ syscall.Signal, token []byte) error {
		version, err := byToken{k}.version(k.Self.PID)
		binary.LittleEndian.PutUint32(token[xnuTokenVersionAt:], version)
		return err
	}}
	if (byToken{careless}).selfTest(same) == nil {
		t.Error("a kernel that ignores the version passed")
	}
}
