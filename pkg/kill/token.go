package kill

import (
	"encoding/binary"
	"errors"
	"fmt"
	"syscall"

	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/xnu"
)

// byToken signals on macOS. It builds everywhere, so that tests can give it a simulated kernel.
//
// An audit token names a pid and its version, which the kernel changes at every fork and exec. It compares the two
// and delivers the signal in one step, so no other process can take the pid in between.
type byToken struct{ kernel xnu.Kernel }

// From xnu's bsd/sys/proc_info_private.h.
const (
	xnuCallPIDInfo = 2
	xnuCallSignal  = 0x11 // PROC_INFO_CALL_SIGNAL_AUDITTOKEN, from macOS 14.2

	xnuIdentifiers     = 17 // PROC_PIDUNIQIDENTIFIERINFO
	xnuIdentifiersSize = 56
	xnuVersionAt       = 32

	xnuTokenSize      = 32
	xnuTokenPIDAt     = 20
	xnuTokenVersionAt = 28
)

// xnuAttempts is enough for a chain of shims, each of which execs the next.
const xnuAttempts = 5

// xnuHarmless is ignored by default, and the Go runtime expects it at any time. The token call refuses signal 0.
const xnuHarmless = syscall.SIGURG

func (s byToken) send(pid int, signal syscall.Signal, stillSame func() error) error {
	if pid <= 0 { // to kill(2), a process group or everyone
		return fmt.Errorf("%d is not the pid of one process", pid)
	}
	if !s.hasTokens() {
		if err := stillSame(); err != nil {
			return err
		}
		return xnuError("send the signal", s.kernel.Kill(pid, signal))
	}
	for range xnuAttempts {
		// The version is read first: if the process is still the same afterwards, the version is its own.
		version, err := s.version(pid)
		if err != nil {
			return xnuError("read the pid's version", err)
		}
		if err := stillSame(); err != nil {
			return err
		}
		// ESRCH follows an exec as well as an exit. The next round tells which it was.
		if err := s.signal(pid, version, signal); !errors.Is(err, syscall.ESRCH) {
			return xnuError("send the signal", err)
		}
	}
	return fmt.Errorf("the process replaced its program before each of %d attempts to signal it", xnuAttempts)
}

// hasTokens offers the kernel a token for this process with the wrong version. One that knows the call answers ESRCH
// and sends nothing; an older one answers EINVAL. No other failure is a reason to take the weaker way.
func (s byToken) hasTokens() bool {
	return !errors.Is(s.signalStale(), syscall.EINVAL)
}

func (s byToken) signalStale() error {
	// Should the version be unreadable, any will do here, and send meets that error itself.
	self, _ := s.kernel.Caller()
	version, _ := s.version(self)
	return s.signal(self, ^version, xnuHarmless)
}

// selfTest checks that a right token is accepted, and that a wrong one is not.
func (s byToken) selfTest(stillSame func() error) error {
	self, _ := s.kernel.Caller()
	if err := s.send(self, xnuHarmless, stillSame); err != nil {
		return err
	}
	if s.signalStale() == nil {
		return errors.New("the kernel accepted an audit token with the wrong version")
	}
	return nil
}

// version gives ESRCH for a zombie too, and for a process that has begun to exit.
func (s byToken) version(pid int) (uint32, error) {
	identifiers := make([]byte, xnuIdentifiersSize)
	n, err := s.kernel.ProcInfo(xnuCallPIDInfo, pid, xnuIdentifiers, 0, identifiers)
	if err != nil {
		return 0, err
	}
	if n != len(identifiers) {
		return 0, fmt.Errorf("the kernel gave %d bytes where %d were expected", n, len(identifiers))
	}
	return binary.LittleEndian.Uint32(identifiers[xnuVersionAt:]), nil
}

// signal leaves the token's user and session fields zero; the kernel does not look at them.
func (s byToken) signal(pid int, version uint32, signal syscall.Signal) error {
	token := make([]byte, xnuTokenSize)
	binary.LittleEndian.PutUint32(token[xnuTokenPIDAt:], uint32(pid))
	binary.LittleEndian.PutUint32(token[xnuTokenVersionAt:], version)
	_, err := s.kernel.ProcInfo(xnuCallSignal, 0, int(signal), 0, token)
	return err
}

func xnuError(doing string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ESRCH):
		return scan.ErrGone
	case errors.Is(err, syscall.EPERM):
		return fmt.Errorf("%s: %w", doing, scan.ErrDenied)
	default:
		return fmt.Errorf("%s: %w", doing, err)
	}
}
