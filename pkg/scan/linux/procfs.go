// Package linux implements proc.System for Linux. It reads processes from /proc, and sockets from the kernel's
// sock_diag interface or, failing that, from /proc too.
package linux

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// clockTick is USER_HZ, which is 100 on every architecture that Go supports.
const clockTick = 10 * time.Millisecond

// Bits of the flags field of /proc/PID/stat.
const (
	flagExiting      = 0x4
	flagForkedNoExec = 0x40
	flagKernelThread = 0x200000
)

// SIGHUP and SIGTERM in a mask of signals.
const (
	hangupBit = 1
	termBit   = 1 << 14
)

// procStat holds what /proc/PID/stat says. In its process field, Age is not set and RSS is counted in pages.
type procStat struct {
	process proc.Process
	// noMemory is set for a zombie, an exiting process or a kernel thread, none of which will ever show arguments.
	noMemory bool
	// zombieLeader is set when only the first thread has exited. The process may run on, with unreadable arguments.
	zombieLeader bool
	thread       bool
}

// parseStat takes the name to end at the last ")", because a name can hold any byte.
func parseStat(data []byte) (procStat, error) {
	open := bytes.IndexByte(data, '(')
	end := bytes.LastIndexByte(data, ')')
	if open < 2 || end < open {
		return procStat{}, errors.New("stat: no name")
	}
	// Numbered as in proc(5).
	var fields [39][]byte
	fields[1] = data[:open-1]
	rest := bytes.TrimPrefix(data[end+1:], []byte{' '})
	for i := 3; i < len(fields); i++ {
		fields[i], rest, _ = bytes.Cut(rest, []byte{' '})
		if len(fields[i]) == 0 {
			return procStat{}, fmt.Errorf("stat: no field %d", i)
		}
	}
	state := fields[3][0]
	// A process that its parent is collecting shows as X, or with -1 for its group and session.
	if state == 'X' || fields[5][0] == '-' {
		return procStat{}, proc.ErrGone
	}
	var err error
	number := func(field int) uint64 {
		value, parseErr := strconv.ParseUint(string(fields[field]), 10, 63)
		if parseErr != nil {
			err = fmt.Errorf("stat: field %d is not a number", field)
		}
		return value
	}
	stat := procStat{
		process: proc.Process{
			ID:            proc.ID{PID: int(number(1)), Start: number(22)},
			Name:          string(data[open+1 : end]),
			PPID:          int(number(4)),
			Group:         int(number(5)),
			Session:       int(number(6)),
			CPU:           time.Duration(number(14)+number(15)) * clockTick,
			KernelCPU:     time.Duration(number(15)) * clockTick,
			ChildWork:     number(11), // the page faults of collected children; even the briefest has some
			RSS:           number(24),
			Image:         imageOf(number(26), number(27), number(28)),
			Forked:        number(9)&flagForkedNoExec != 0,
			IgnoresHangup: number(33)&hangupBit != 0,
			CatchesTerm:   number(34)&termBit != 0,
		},
		noMemory: state == 'Z' || number(9)&(flagExiting|flagKernelThread) != 0,
		thread:   string(fields[38]) == "-1",
	}
	switch {
	case state == 'T' || state == 't':
		stat.process.State = proc.Stopped
	case state == 'Z' && number(20) <= 1:
		stat.process.State = proc.Zombie
	case state == 'Z':
		stat.noMemory = false
		stat.zombieLeader = true
	}
	return stat, err
}

// imageOf computes Process.Image from the addresses of the code and the stack, which the kernel randomises at every
// exec. The address of the arguments is left out, since a process can move them to set its title. The kernel shows an
// address as 0 or 1 if there is none or the caller may not see it.
func imageOf(codeStart, codeEnd, stackStart uint64) uint64 {
	if codeStart <= 1 || stackStart == 0 {
		return 0
	}
	const prime = 1099511628211
	return ((codeStart*prime^codeEnd)*prime^stackStart)<<1 | 1
}

// parseStatus reads /proc/PID/status. The kernel escapes line breaks in the name, so no line can be forged.
func parseStatus(data []byte) (proc.Credentials, error) {
	var found proc.Credentials
	var haveUID, haveTracer bool
	for line := range bytes.Lines(data) {
		key, value, _ := bytes.Cut(line, []byte{':'})
		switch string(key) {
		case "Uid":
			ids := strings.Fields(string(value))
			if len(ids) < 2 {
				continue
			}
			uid, uidErr := strconv.ParseUint(ids[0], 10, 32)
			euid, euidErr := strconv.ParseUint(ids[1], 10, 32)
			found.UID = uint32(uid)
			found.EUID = uint32(euid)
			haveUID = uidErr == nil && euidErr == nil
		case "TracerPid":
			found.Traced = string(bytes.TrimSpace(value)) != "0"
			haveTracer = true
		case "Pid", "NSpid":
			// NSpid lists the pid in each namespace, the innermost last.
			found.Init = found.Init || bytes.HasSuffix(bytes.TrimRight(value, "\n"), []byte("\t1"))
		}
	}
	if !haveUID || !haveTracer {
		return proc.Credentials{}, errors.New("status: no Uid or no TracerPid")
	}
	return found, nil
}

// parseCmdline splits /proc/PID/cmdline into arguments, and keeps the empty ones.
func parseCmdline(data []byte) []string {
	if len(data) == 0 {
		return nil
	}
	return strings.Split(string(bytes.TrimSuffix(data, []byte{0})), "\x00")
}

// parsePIDs reads a list of numbers, such as /proc/PID/task/TID/children.
func parsePIDs(data []byte) ([]int, error) {
	var pids []int
	for word := range bytes.FieldsSeq(data) {
		pid, err := strconv.ParseUint(string(word), 10, 31)
		if err != nil {
			return nil, errors.New("not a list of pids")
		}
		pids = append(pids, int(pid))
	}
	return pids, nil
}

// parseInodeLink reads a link such as "socket:[123]".
func parseInodeLink(target, kind string) (uint64, bool) {
	digits, isKind := strings.CutPrefix(target, kind+":[")
	digits, isClosed := strings.CutSuffix(digits, "]")
	if !isKind || !isClosed {
		return 0, false
	}
	inode, err := strconv.ParseUint(digits, 10, 62)
	return inode, err == nil
}

// Both ends of a pipe share one inode, so an End on Linux is the inode with the kind in its low bits.
const (
	socketEnd = iota + 1
	pipeReadEnd
	pipeWriteEnd
)

func inodeEnd(inode, kind uint64) proc.End {
	if inode == 0 {
		return 0
	}
	return proc.End(inode<<2 | kind)
}
