package linux

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shirou/gopsutil/v3/process"
	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	// Past this many new pids, listing /proc is cheaper than asking for each.
	maxProbedPIDs = 2048
	// The arguments are empty for a moment in the middle of an exec.
	execRetries    = 5
	execRetryPause = time.Millisecond
	// childrenAttempts is how often a list of children is read while it keeps changing. After that, every process is
	// asked for its parent instead.
	childrenAttempts = 3
)

// procRoot is /proc, opened once for the life of the program. Every later open is relative to it, which is a little
// cheaper.
var procRoot struct {
	sync.Mutex
	fd int
}

// System reads /proc and sock_diag. Its methods are those of proc.System.
type System struct {
	root          int
	listsChildren bool // the kernel has /proc/PID/task/TID/children

	// lastPID is the kernel's latest pid as of the previous call of List or Born, or 0 if the kernel does not tell.
	lastPID atomic.Int64
	// scan is replaced for each scan, so that an abandoned call can only write to the one that it began with.
	scan  atomic.Pointer[scanCache]
	exits exitWatcher
}

// scanCache holds what is read at most once in each scan.
type scanCache struct {
	tables   sync.Map // tableKey to *socketTable
	networks sync.Map // pid to uint64
	byParent atomic.Pointer[map[int][]int]
}

// New fails unless /proc is that of the caller's PID namespace.
func New() (*System, error) {
	procRoot.Lock()
	defer procRoot.Unlock()
	if procRoot.fd == 0 {
		fd, err := unix.Open("/proc", unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, fmt.Errorf("open /proc: %w", err)
		}
		procRoot.fd = fd
	}
	s := &System{root: procRoot.fd}
	// Pids from another namespace's /proc would name other processes when signalled.
	self := strconv.Itoa(os.Getpid())
	shown, err := s.readShortLink("self")
	if err != nil || shown != self {
		return nil, errors.New("/proc is not mounted, or belongs to another PID namespace")
	}
	var info unix.Stat_t
	s.listsChildren = unix.Fstatat(s.root, "self/task/"+self+"/children", &info, 0) == nil
	s.Begin()
	return s, nil
}

func (s *System) Begin() { s.scan.Store(&scanCache{}) }

// advanceLastPID returns the previous and the present value of the kernel's pid counter.
func (s *System) advanceLastPID() (before, now int) {
	pids, err := readFile(s, "sys/kernel/ns_last_pid", isEnd, parsePIDs)
	if err == nil && len(pids) == 1 {
		now = pids[0]
	}
	return int(s.lastPID.Swap(int64(now))), now
}

func (s *System) PIDs() ([]int, error) { return s.readNumbers(".") }

func (s *System) List() ([]int, error) {
	_, last := s.advanceLastPID()
	pids, err := s.PIDs()
	if err != nil {
		return nil, err
	}
	slices.Sort(pids)
	// The kernel counts upwards and wraps, so the newest lie just below the counter.
	newest, _ := slices.BinarySearch(pids, last+1)
	slices.Reverse(pids[:newest])
	slices.Reverse(pids[newest:])
	return pids, nil
}

func (s *System) Born() ([]int, bool) {
	before, now := s.advanceLastPID()
	if before == 0 || now < before {
		return nil, false
	}
	if now-before > maxProbedPIDs {
		pids, err := s.PIDs()
		return slices.DeleteFunc(pids, func(pid int) bool { return pid <= before || pid > now }), err == nil
	}
	pids := make([]int, now-before)
	for i := range pids {
		pids[i] = before + 1 + i
	}
	return pids, true
}

func (*System) FoldsPathCase() bool { return false }

func (s *System) BootID() (string, error) {
	return readFile(s, "sys/kernel/random/boot_id", isEnd, func(data []byte) (string, error) {
		return strings.TrimSpace(string(data)), nil
	})
}

// readStat reads /proc/PID/stat. A process that the hidepid mount option hides looks gone in /proc, so readStat asks
// getpgid too, and returns ErrDenied for a process that is only hidden.
func (s *System) readStat(pid int) (procStat, error) {
	path := procPath(pid, "stat")
	stat, err := readFile(s, path, isEnd, parseStat)
	if errors.Is(err, proc.ErrGone) {
		if _, groupErr := s.Group(pid); groupErr == nil {
			// The process may have exited, or a new one may have got the pid, between the two calls. So look again.
			var info unix.Stat_t
			hidden := unix.Fstatat(s.root, path, &info, 0) != nil
			_, groupErr = s.Group(pid)
			if hidden && groupErr == nil {
				err = describe(path, unix.EACCES)
			}
		}
	}
	if err == nil && stat.thread {
		err = proc.ErrGone
	}
	return stat, err
}

func (s *System) Stat(pid int) (proc.Process, error) {
	stat, err := s.readStat(pid)
	if err != nil {
		return proc.Process{}, err
	}
	var uptime unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime); err != nil {
		return proc.Process{}, fmt.Errorf("read the boot clock: %w", err)
	}
	row := stat.process
	row.Age = max(0, time.Duration(uptime.Nano())-time.Duration(row.Start)*clockTick)
	row.RSS *= uint64(os.Getpagesize())
	return row, nil
}

func (s *System) Credentials(pid int) (proc.Credentials, error) {
	return readFile(s, procPath(pid, "status"), isEnd, parseStatus)
}

func (s *System) Args(pid int) ([]string, error) {
	for attempt := range execRetries {
		time.Sleep(time.Duration(attempt) * execRetryPause)
		args, err := readFile(s, procPath(pid, "cmdline"), isEnd, func(data []byte) ([]string, error) {
			return parseCmdline(data), nil
		})
		if err != nil || args != nil {
			return args, err
		}
		stat, err := s.readStat(pid)
		if err != nil {
			return nil, err
		}
		if stat.noMemory {
			return nil, proc.ErrGone
		}
		if stat.process.State == proc.Stopped || stat.zombieLeader {
			break
		}
	}
	row, err := s.Stat(pid)
	if err == nil && row.Age < proc.SettleTime {
		return nil, proc.ErrStarting
	}
	return nil, errors.New("it shows no arguments")
}

func (s *System) Env(pid int, names []string) (map[string]string, error) {
	empty := false
	read := func() (map[string]string, error) {
		return readFile(s, procPath(pid, "environ"), isEnd, func(data []byte) (map[string]string, error) {
			empty = len(data) == 0
			return proc.ParseEnviron(data, names), nil
		})
	}
	values, err := read()
	if err != nil || !empty {
		return values, err
	}
	// In the middle of an exec the environment reads as empty, which would hide a variable that tells reaperd to leave
	// the process alone. Args waits until the exec is over.
	if _, err := s.Args(pid); err != nil {
		return nil, err
	}
	return read()
}

func (s *System) Directory(pid int) (string, error) {
	directory, err := (&process.Process{Pid: int32(pid)}).CwdWithContext(proc.GopsutilContext())
	if err != nil {
		var errno unix.Errno
		if errors.As(err, &errno) {
			err = errno
		}
		return "", describe(procPath(pid, "cwd"), err)
	}
	return strings.TrimSuffix(directory, " (deleted)"), nil
}

// Children reads the kernel's lists of children, and reads them again if any entry has gone meanwhile. The kernel finds
// its place in those lists by counting, so it skips a live entry for each earlier one that goes while they are read.
func (s *System) Children(pid int) ([]int, error) {
	hasGone := func(pid int) bool {
		_, err := s.Group(pid)
		return errors.Is(err, proc.ErrGone)
	}
	var listed []int
	for attempt := 0; s.listsChildren && attempt < childrenAttempts; attempt++ {
		threads, children, err := s.listChildren(pid)
		if err != nil || !slices.ContainsFunc(slices.Concat(threads, children), hasGone) {
			return children, err
		}
		listed = append(listed, children...)
	}
	// The lists are kept as well, because the table lacks what hidepid hides and what was forked since this scan read
	// it.
	children, err := s.childrenFromTable(pid)
	return slices.Compact(slices.Sorted(slices.Values(append(listed, children...)))), err
}

func (s *System) listChildren(pid int) (threads, children []int, err error) {
	threads, err = s.readNumbers(procPath(pid, "task"))
	if err != nil {
		return nil, nil, err
	}
	// A thread that exits leaves its children to the oldest one, which is therefore read last.
	for _, thread := range slices.Backward(threads) {
		some, err := readFile(s, procPath(pid, "task/"+procPath(thread, "children")), isNotEnd, parsePIDs)
		if err != nil && !errors.Is(err, proc.ErrGone) {
			return nil, nil, err
		}
		children = append(children, some...)
	}
	return threads, children, nil
}

func (s *System) childrenFromTable(parent int) ([]int, error) {
	kept := &s.scan.Load().byParent
	cached := kept.Load()
	if cached != nil {
		return (*cached)[parent], nil
	}
	pids, err := s.PIDs()
	if err != nil {
		return nil, err
	}
	byParent := map[int][]int{}
	for _, pid := range pids {
		stat, err := s.readStat(pid)
		switch {
		case err == nil:
			byParent[stat.process.PPID] = append(byParent[stat.process.PPID], pid)
		case !errors.Is(err, proc.ErrGone) && !errors.Is(err, proc.ErrDenied):
			return nil, err
		}
	}
	kept.Store(&byParent)
	return byParent[parent], nil
}

func (s *System) Group(pid int) (int, error) {
	group, err := unix.Getpgid(pid)
	if errors.Is(err, unix.ESRCH) {
		return 0, proc.ErrGone
	}
	return group, err
}

func (s *System) Network(pid int) (uint64, error) {
	path := procPath(pid, "ns/net")
	target, err := s.readShortLink(path)
	if err != nil {
		return 0, err
	}
	inode, ok := parseInodeLink(target, "net")
	if !ok {
		return 0, describe(path, unix.EINVAL)
	}
	return inode, nil
}
