package kill

import (
	"encoding/binary"
	"errors"
	"fmt"
	"syscall"

	"github.com/reaperd/reaperd/pkg/scan/proc"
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

// xnuAttempts limits the retries when the process execs while it is being signalled. It is enough for a chain of
// version managers' shims, each of which execs the next.
const xnuAttempts = 5

// harmlessSignal is the signal that the self-test sends, because the token call refuses signal 0. It is ignored by
// default, and the Go runtime expects it at any time.
const harmlessSignal = syscall.SIGURG

func (s byToken) send(pid int, signal syscall.Signal, stillSame func() error) error {
	// To kill(2), such a pid means a process group or every process.
	if pid <= 0 {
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

func (s byToken) describe() (name string, atomic bool) {
	if s.hasTokens() {
		return "audit token", true
	}
	return "start time check", false
}

// hasTokens reports whether the kernel can signal by audit token. It offers a token for this process with the wrong
// version. A kernel that knows the call answers ESRCH and sends nothing, and an older one answers EINVAL. No other
// failure is a reason to fall back on the weaker kill(2).
func (s byToken) hasTokens() bool {
	return !errors.Is(s.signalSelfWithWrongVersion(), syscall.EINVAL)
}

func (s byToken) signalSelfWithWrongVersion() error {
	// If the version cannot be read, any value serves here. send reads it too, and reports the error.
	self, _ := s.kernel.Caller()
	version, _ := s.version(self)
	return s.signal(self, ^version, harmlessSignal)
}

// selfTest checks that a right token is accepted, and that a wrong one is not.
func (s byToken) selfTest(stillSame func() error) error {
	self, _ := s.kernel.Caller()
	if err := s.send(self, harmlessSignal, stillSame); err != nil {
		return err
	}
	if s.signalSelfWithWrongVersion() == nil {
		return errors.New("the kernel accepted an audit token with the wrong version")
	}
	return nil
}

// version returns the kernel's version of a pid. It gives ESRCH for a process that is gone, exiting or a zombie.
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
		return proc.ErrGone
	case errors.Is(err, syscall.EPERM):
		return fmt.Errorf("%s: %w", doing, proc.ErrDenied)
	default:
		return fmt.Errorf("%s: %w", doing, err)
	}
}
