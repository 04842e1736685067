// Package macos implements proc.System for macOS, with sysctl and proc_info. It makes its calls through xnu.Kernel and
// builds on every system, so that tests can give it a simulated kernel.
//
// Numbers and offsets are those of xnu's headers in bsd/sys, which are the same on amd64 and arm64.
package macos

import (
	"errors"
	"fmt"
	"net/netip"
	"sync/atomic"

	"github.com/reaperd/reaperd/pkg/scan/proc"
	"github.com/reaperd/reaperd/pkg/scan/xnu"
)

// System implements proc.System with sysctl and proc_info.
type System struct {
	kernel         kernel
	ticksPerSecond uint64
	nullDevice     uint32

	// listed is the previous process table. macOS does not tell the last pid that it gave out, but one call returns the
	// whole table with start times, so a comparison finds what is new, reused pids included.
	listed atomic.Pointer[map[proc.ID]bool]
	// scan is replaced for each scan, so that an abandoned call can only write to the one that it began with.
	scan  atomic.Pointer[scanCache]
	exits exitWatcher
}

// scanCache is what one scan reads only once.
type scanCache struct {
	ports   ports
	traffic atomic.Pointer[map[proc.End]tcpEntry]
}

// New returns the reader of a kernel.
func New(k xnu.Kernel) (*System, error) {
	// Unlike mach_timebase_info, this is also right under Rosetta.
	frequency, err := k.SysctlByName("hw.tbfrequency")
	if err != nil {
		return nil, fmt.Errorf("read hw.tbfrequency: %w", err)
	}
	if len(frequency) != 8 || order.Uint64(frequency) == 0 {
		return nil, fmt.Errorf("hw.tbfrequency is % x, which is no frequency", frequency)
	}
	s := &System{kernel: kernel{Kernel: k}, ticksPerSecond: order.Uint64(frequency)}
	s.nullDevice, err = k.NullDevice()
	if err != nil {
		return nil, fmt.Errorf("read /dev/null: %w", err)
	}
	s.Begin()
	return s, nil
}

// Kernel returns the kernel that the processes belong to, which is the one to send their signals to.
func (s *System) Kernel() xnu.Kernel { return s.kernel.Kernel }

// Begin implements proc.System.
func (s *System) Begin() { s.scan.Store(&scanCache{ports: ports{kernel: s.kernel}}) }

// BootID implements proc.System.
func (s *System) BootID() (string, error) {
	raw, err := s.kernel.SysctlByName("kern.bootsessionuuid")
	if err != nil {
		return "", fmt.Errorf("read kern.bootsessionuuid: %w", err)
	}
	if cString(raw) == "" {
		return "", errors.New("kern.bootsessionuuid is empty")
	}
	return cString(raw), nil
}

// FoldsPathCase implements proc.System. APFS and HFS+ ignore case unless they were formatted otherwise.
func (*System) FoldsPathCase() bool { return true }

// Network is the same for every process: macOS has no network namespaces.
func (*System) Network(int) (uint64, error) { return 1, nil }

// Listeners implements proc.System.
func (s *System) Listeners(_ int, address netip.AddrPort, mayDial bool) ([]proc.Socket, error) {
	return s.scan.Load().ports.listeners(address, mayDial)
}
