package proc

import (
	"errors"
	"net/netip"
	"time"
)

// SettleTime is how long a new process is read again on every scan. A version manager's shim can take that long to exec
// the real program.
const SettleTime = 10 * time.Second

// ErrStarting means that a young process has no arguments yet. The process is left alone, as after any failed read, but
// no error is counted, because an exec can take a while on a busy host.
var ErrStarting = errors.New("it is still starting")

// System is everything that the scanner knows about an operating system.
//
// The scanner abandons a call that hangs, and that call may return at any later time. Every method must therefore be
// safe for concurrent use, and must hold no lock while it reads from one process. A method returns ErrGone or ErrDenied
// (wrapped or not) where they apply. It never returns a partial answer: if it could read only a part, it returns an
// error.
type System interface {
	// Begin starts a scan, and forgets whatever was kept for the previous one.
	Begin()
	// List returns every pid above zero, the most recently started first.
	List() ([]int, error)
	// Born returns the pids that may have been given out since the previous call of List or Born. Some may be gone or
	// be threads. It returns false when it cannot tell, and the caller then lists everything.
	Born() ([]int, bool)
	// PIDs returns every pid above zero. Unlike List, it does not affect what Born returns next.
	PIDs() ([]int, error)
	// BootID differs between boots.
	BootID() (string, error)
	// FoldsPathCase reports whether paths that differ only in case usually name one file.
	FoldsPathCase() bool
	// Exits replaces the set of processes whose exits are watched. It always returns the same channel, which has room
	// for one value. The channel gets a value, once, when a watched process exits or turns out to have exited already.
	//
	// This is only a hint, since a system may watch only some of the processes, or none. Only one goroutine may call
	// Exits.
	Exits(ids []ID) <-chan struct{}
	// WatchExit holds on to whichever process has the pid now, to learn later how it ended. It does not block.
	WatchExit(pid int) (ExitWatch, error)

	// Stat reads the process afresh, and may leave out the fields that Credentials returns. A thread is ErrGone.
	Stat(pid int) (Process, error)
	Credentials(pid int) (Credentials, error)
	// Args returns at least one argument, or ErrGone for a process that is exiting, a zombie or a kernel thread.
	Args(pid int) ([]string, error)
	// Env returns those of the named variables that are set, and keeps nothing else of the environment.
	Env(pid int, names []string) (map[string]string, error)
	// Directory returns the working directory, even if it was deleted.
	Directory(pid int) (string, error)
	Children(pid int) ([]int, error)
	// Group returns the process group, cheaply enough to ask it of every process.
	Group(pid int) (int, error)
	// Network returns a number that identifies the process's network namespace.
	Network(pid int) (uint64, error)

	// Ends returns every pipe end and socket that the process holds.
	Ends(pid int) ([]End, error)
	// Streams describes descriptors 0 to 2, and Stream any one. A closed descriptor is Inert.
	Streams(pid int) ([3]Stream, error)
	Stream(pid, fd int) (Stream, error)
	// Sockets returns the listening and established TCP and Unix stream sockets of the process.
	Sockets(pid int) ([]Socket, error)
	// FileUse returns the signs of the process's work with files and pipes.
	FileUse(pid int) (FileUse, error)
	// Busy reports whether a thread of the process is running or waits for a CPU, or on Linux for a disk.
	Busy(pid int) (bool, error)
	// DatagramPeers returns the addresses that the process's UDP sockets are connected to. The port is zero for a
	// socket that has a port of its own and is not connected.
	DatagramPeers(pid int) ([]netip.AddrPort, error)
	// Listeners returns the TCP listeners in the process's network namespace that could accept a connection to the
	// address. It may also return other listeners on the same port. An empty answer proves that nothing listens there.
	// A listener whose holder cannot be found has a zero End. The system may connect to the address to find out only if
	// mayDial is set.
	Listeners(pid int, address netip.AddrPort, mayDial bool) ([]Socket, error)
}

// Credentials are the facts about a process that cost a second read on Linux and seldom change.
type Credentials struct {
	UID, EUID uint32
	Init      bool
	Traced    bool
}

// Slot holds the System of a scan.Scanner. It has no exported member, so embedding it adds nothing to the public API,
// and yet tests inside this module can put a simulated system in it.
type Slot struct {
	system System
	caller Caller
}

func (s *Slot) slot() *Slot { return s }

type slotted interface{ slot() *Slot }

// Install makes a scanner read from the system. It must come before the scanner's first use.
func Install(scanner slotted, system System) { scanner.slot().system = system }

// Installed returns the system that a scanner reads from.
func Installed(scanner slotted) System { return scanner.slot().system }
