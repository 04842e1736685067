package macos

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Args implements proc.System.
func (s *System) Args(pid int) ([]string, error) {
	parsed, err := s.kernel.procArgs(pid)
	clear(parsed.rest) // the environment holds secrets
	return parsed.args, err
}

// Env implements proc.System.
func (s *System) Env(pid int, names []string) (map[string]string, error) {
	parsed, err := s.kernel.procArgs(pid)
	if err != nil {
		return nil, err
	}
	defer clear(parsed.rest)
	return parsed.env(names)
}

func (k kernel) procArgs(pid int) (procArgs, error) {
	const (
		kernProcArgs2 = 49
		limit         = 1<<20 + 4 // ARG_MAX and the count. The kernel refuses a larger buffer.
	)
	name := []int32{ctlKern, kernProcArgs2, int32(pid)}
	raw, err := readAll(16<<10, limit, func(buffer []byte) (int, error) { return k.Sysctl(name, buffer) })
	if err != nil {
		return procArgs{}, fmt.Errorf("read the arguments: %w", k.whyNoArgs(pid, err))
	}
	return parseArgs(raw)
}

// whyNoArgs finds out why the arguments could not be read. The kernel answers EINVAL whether the process is gone, is a
// zombie, belongs to another user, or has not yet run its first instruction.
func (k kernel) whyNoArgs(pid int, failure error) error {
	row, err := k.row(pid)
	_, self := k.Caller()
	now, _ := k.Clocks()
	switch {
	case err != nil:
		return err
	case row.State == proc.Zombie || row.exiting:
		return proc.ErrGone
	case self != 0 && row.EUID != self:
		return proc.ErrDenied
	case errors.Is(failure, syscall.EINVAL) && now.Sub(time.UnixMicro(int64(row.Start))).Abs() < proc.SettleTime:
		return proc.ErrStarting
	default:
		return failure
	}
}

// procArgs is a parsed kern.procargs2: a count, the executable's path padded with NULs to eight bytes, the arguments,
// the environment, and then some key=value strings of Apple's own.
type procArgs struct {
	args []string
	// rest is what follows the arguments. It points into the kernel's answer.
	rest []byte
}

func parseArgs(raw []byte) (procArgs, error) {
	if len(raw) < 4 {
		return procArgs{}, errors.New("the arguments have no count")
	}
	count := int(int32(order.Uint32(raw)))
	rest := raw[4:]

	// The length of the padding is computed. Skipping NULs instead would also skip an empty first argument, and the
	// first variable of the environment would then be taken for an argument.
	pathEnd := bytes.IndexByte(rest, 0)
	start := (pathEnd + 8) &^ 7
	if pathEnd < 0 || start > len(rest) || len(bytes.TrimLeft(rest[pathEnd:start], "\x00")) > 0 {
		return procArgs{}, errors.New("the arguments do not start with a padded path")
	}
	rest = rest[start:]
	if count < 0 || count > bytes.Count(rest, []byte{0}) {
		return procArgs{}, fmt.Errorf("there are not %d arguments, as their count says", count)
	}

	// A process started with no arguments at all gets one empty one, as it does on Linux.
	args := make([]string, max(count, 1))
	for i := range count {
		var arg []byte
		arg, rest, _ = bytes.Cut(rest, []byte{0})
		args[i] = string(arg)
	}
	return procArgs{args: args, rest: rest}, nil
}

// env returns those of the named variables that are set.
func (a procArgs) env(names []string) (map[string]string, error) {
	if a.envWithheld() {
		return nil, proc.ErrWithheld
	}
	// An empty string does not end the environment, because a process that sets a short title leaves many empty strings
	// in front of it.
	found := proc.ParseEnviron(a.rest, names)
	// A long title overwrites the NULs between the arguments, and then the first variables are counted among them.
	for _, arg := range a.args {
		name, _, ok := strings.Cut(arg, "=")
		_, seen := found[name]
		if ok && !seen && slices.Contains(names, name) {
			return nil, fmt.Errorf("cannot tell whether %s is an argument or a variable", name)
		}
	}
	return found, nil
}

// envWithheld reports whether the kernel left the environment out, as it does for restricted programs. A whole answer
// always has strings after the arguments, since Apple's own follow even an empty environment. The kernel takes each
// leading empty argument for padding, and so lets one more string through for each.
func (a procArgs) envWithheld() bool {
	empty := 0
	for empty < len(a.args) && a.args[empty] == "" {
		empty++
	}
	return bytes.Count(a.rest, []byte{0}) <= empty
}
