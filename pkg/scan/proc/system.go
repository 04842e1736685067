package proc

import (
	"errors"
	"net/netip"
	"time"
)

// SettleTime is the age until which a process is read on every scan, because version managers' shims exec late.
const SettleTime = 10 * time.Second

// ErrStarting is a doubt like any other, but no fault to count: on a busy host an exec can take a while.
var ErrStarting = errors.New("it is still starting")

// System is all that the scanner knows of an operating system.
//
// A call that hangs is abandoned and may return at any later time, so every method must be safe for concurrent use
// and must hold no lock while it reads from one process. A method returns ErrGone or ErrDenied (wrapped or not) where
// they apply. It never answers with less than the truth: what it could read only in part is an error.
type System interface {
	// Begin starts a scan, and forgets whatever was kept for the previous one.
	Begin()
	// List returns every pid above zero, the most recently started first.
	List() ([]int, error)
	// Born returns the pids that may have been given out since the previous call of List or Born. Some may be gone or
	// be threads. It returns false when it cannot tell, and the caller then lists everything.
	Born() ([]int, bool)
	// PIDs returns every pid above zero, and has no bearing on Born.
	PIDs() ([]int, error)
	// BootID differs between boots.
	BootID() (string, error)
	// FoldsPathCase reports whether paths that differ only in case usually name one file.
	FoldsPathCase() bool
	// Exits replaces the set of watched processes. It always returns the same channel, which has room for one value and
	// gets one when a watched process exits, or is found to have exited when it is first passed. Each exit is reported
	// once. It is a hint: a system may watch only the first so many, or none. One goroutine calls it.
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
	// Network tells network namespaces apart.
	Network(pid int) (uint64, error)

	// Ends returns every pipe end and socket that the process holds.
	Ends(pid int) ([]End, error)
	// Streams describes descriptors 0 to 2, and Stream any one. A closed descriptor is Inert.
	Streams(pid int) ([3]Stream, error)
	Stream(pid, fd int) (Stream, error)
	// Sockets returns the listening and established TCP and Unix stream sockets of the process.
	Sockets(pid int) ([]Socket, error)
	// Written returns a number that changes as the process writes to regular files, and is zero if it has written to none.
	// Writes to pipes, sockets and devices leave it as it is. So may, for half a minute, those to a file that is opened
	// for each write.
	Written(pid int) (uint64, error)
	// Listeners returns the TCP listeners in the process's network that may cover the address; others on the same port
	// may be among them. An empty answer is proof that there is none. One whose holder cannot be found has a zero End.
	// Only with mayDial may the system connect to the address to find out.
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
