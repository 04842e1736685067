package proc

import (
	"net"
	"net/netip"
	"os"

	"github.com/shirou/gopsutil/v3/process"
)

// Caller stands for the process that runs the scanner. The self-test compares what this process knows about itself, and
// the sockets and pipes that it opens, with what a System reports about it.
type Caller interface {
	PID() int
	EUID() uint32
	Args() []string
	Parent() int
	// ParentByAnotherReader reads the parent's pid with code that no System shares. If the kernel's data has an
	// unexpected layout, the two are unlikely to misread it in the same way.
	ParentByAnotherReader() (int, error)
	// Listen opens a TCP listener on loopback.
	Listen() (address netip.AddrPort, closeIt func() error, err error)
	// Pipe returns the descriptors of a new pipe.
	Pipe() (reader, writer int, closeBoth func(), err error)
}

// Impersonate makes a scanner treat another process as its own. A scanner of a simulated system needs this.
func Impersonate(scanner slotted, caller Caller) { scanner.slot().caller = caller }

// CallerOf returns the process that a scanner treats as its own.
func CallerOf(scanner slotted) Caller {
	caller := scanner.slot().caller
	if caller != nil {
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
	closeBoth := func() {
		// Nothing was written, so an error loses nothing.
		_ = reader.Close()
		_ = writer.Close()
	}
	return int(reader.Fd()), int(writer.Fd()), closeBoth, nil
}
