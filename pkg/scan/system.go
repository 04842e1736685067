package scan

import "net/netip"

// operatingSystem is the contract of the type `system`, which system_linux.go and system_darwin.go each define,
// with `func newSystem() (*system, error)`.
//
// A call that hangs is abandoned and may return at any later time, so every method must be safe for concurrent use
// and must hold no lock while it reads from one process. A method returns ErrGone or ErrDenied (wrapped or not) where
// they apply. It never answers with less than the truth: what it could read only in part is an error.
type operatingSystem interface {
	// begin starts a scan, and forgets whatever was kept for the previous one.
	begin()
	// list returns every pid above zero, the most recently started first.
	list() ([]int, error)
	// born returns the pids that may have been given out since the previous call of list or born. Some may be gone or
	// be threads. It returns false when it cannot tell, and the caller then lists everything.
	born() ([]int, bool)
	// pids returns every pid above zero, and has no bearing on born.
	pids() ([]int, error)
	// bootID differs between boots.
	bootID() (string, error)

	// stat reads the process afresh, and may leave out the fields that credentials returns. A thread is ErrGone.
	stat(pid int) (Process, error)
	credentials(pid int) (credentials, error)
	// args returns at least one argument, or ErrGone for a process that is exiting, a zombie or a kernel thread.
	args(pid int) ([]string, error)
	// env returns those of the named variables that are set, and keeps nothing else of the environment.
	env(pid int, names []string) (map[string]string, error)
	// directory returns the working directory, even if it was deleted.
	directory(pid int) (string, error)
	children(pid int) ([]int, error)
	// group returns the process group, cheaply enough to ask it of every process.
	group(pid int) (int, error)
	// network tells network namespaces apart.
	network(pid int) (uint64, error)

	// ends returns every pipe end and socket that the process holds.
	ends(pid int) ([]End, error)
	streams(pid int) ([3]Stream, error)
	// sockets returns the listening and established TCP and Unix stream sockets of the process.
	sockets(pid int) ([]Socket, error)
	// listeners returns the TCP listeners in the process's network that may cover the address; others on the same port
	// may be among them. An empty answer is proof that there is none. One whose holder cannot be found has a zero End.
	// Only with mayDial may the system connect to the address to find out.
	listeners(pid int, address netip.AddrPort, mayDial bool) ([]Socket, error)
}

var _ operatingSystem = (*system)(nil)

// credentials are the facts about a process that cost a second read on Linux and seldom change.
type credentials struct {
	uid, euid uint32
	init      bool
	traced    bool
}
