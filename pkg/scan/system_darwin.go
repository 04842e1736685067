package scan

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/internal/xnu"
)

// system reads macOS through sysctl and proc_info.
type system struct {
	kernel         xnuKernel
	ticksPerSecond uint64
	nullDevice     uint32

	table xnuTable
	// ports is replaced for each scan, so that an abandoned call can only write to the one that it began with.
	ports atomic.Pointer[xnuPorts]
}

func newSystem() (*system, error) {
	// Unlike mach_timebase_info, this is also right under Rosetta.
	ticksPerSecond, err := unix.SysctlUint64("hw.tbfrequency")
	if err != nil {
		return nil, fmt.Errorf("read hw.tbfrequency: %w", err)
	}
	if ticksPerSecond == 0 {
		return nil, errors.New("hw.tbfrequency is zero")
	}
	var null unix.Stat_t
	if err := unix.Stat(os.DevNull, &null); err != nil {
		return nil, fmt.Errorf("read %s: %w", os.DevNull, err)
	}
	s := &system{kernel: xnu.ProcInfo, ticksPerSecond: ticksPerSecond, nullDevice: uint32(null.Rdev)}
	s.begin()
	return s, nil
}

func (s *system) begin() {
	s.ports.Store(&xnuPorts{kernel: s.kernel, dial: xnuDial})
}

func (*system) bootID() (string, error) {
	id, err := unix.Sysctl("kern.bootsessionuuid")
	if err != nil {
		return "", fmt.Errorf("read kern.bootsessionuuid: %w", err)
	}
	if id == "" {
		return "", errors.New("kern.bootsessionuuid is empty")
	}
	return id, nil
}

// network is the same for every process: macOS has no network namespaces.
func (*system) network(int) (uint64, error) { return 1, nil }

func (s *system) directory(pid int) (string, error) { return s.kernel.directory(pid) }

func (s *system) ends(pid int) ([]End, error) { return s.kernel.ends(pid) }

func (s *system) streams(pid int) ([3]Stream, error) { return s.kernel.streams(pid, s.nullDevice) }

func (s *system) sockets(pid int) ([]Socket, error) {
	active, err := s.kernel.activeSockets(pid)
	if err != nil {
		return nil, err
	}
	sockets := make([]Socket, len(active))
	for i := range active {
		sockets[i] = active[i].Socket
	}
	return sockets, nil
}

func (s *system) listeners(_ int, address netip.AddrPort, mayDial bool) ([]Socket, error) {
	return s.ports.Load().listeners(address, mayDial)
}
