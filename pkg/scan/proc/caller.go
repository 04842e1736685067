package proc

import (
	"net"
	"net/netip"
	"os"

	"github.com/shirou/gopsutil/v3/process"
)

// Caller is the process that reads: what it knows of itself without a System, and what it can open for one to find.
type Caller interface {
	PID() int
	EUID() uint32
	Args() []string
	Parent() int
	// ParentByAnotherReader shares no code with any System, so a layout that both misread alike is unlikely.
	ParentByAnotherReader() (int, error)
	// Listen opens a TCP listener on loopback.
	Listen() (address netip.AddrPort, closeIt func() error, err error)
	// Pipe returns the descriptors of a new pipe.
	Pipe() (reader, writer int, closeBoth func(), err error)
}

// Impersonate makes a scanner take another process for its own, as it must on a simulated system.
func Impersonate(scanner slotted, caller Caller) { scanner.slot().caller = caller }

// CallerOf returns the process that a scanner takes for its own.
func CallerOf(scanner slotted) Caller {
	if caller := scanner.slot().caller; caller != nil {
		return caller
	}
	return thisProcess{}
}

type thisProcess struct{}

func (thisProcess) PID() int       { return os.Getpid() }
func (thisProcess) EUID() uint32   { return uint32(os.Geteuid()) }
func (thisProcess) Args() []string { return os.Args }
func (thisProcess) Parent() int    { return os.Getppid() }

func (thisProcess) ParentByAnotherReader() (int, error) {
	parent, err := (&process.Process{Pid: int32(os.Getpid())}).PpidWithContext(GopsutilContext())
	return int(parent), err
}

func (thisProcess) Listen() (netip.AddrPort, func() error, error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return netip.AddrPort{}, nil, err
	}
	return listener.Addr().(*net.TCPAddr).AddrPort(), listener.Close, nil
}

func (thisProcess) Pipe() (int, int, func(), error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return 0, 0, nil, err
	}
	return int(reader.Fd()), int(writer.Fd()), func() { _, _ = reader.Close(), writer.Close() }, nil // nothing was written
}
