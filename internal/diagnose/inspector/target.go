package inspector

import (
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// ErrNotNode means that the process has no inspector to open. SIGUSR1 would kill Python, a shell or a version manager's shim.
var ErrNotNode = errors.New("only a Node program can be asked")

// Target is a process whose inspector can be opened on loopback. Whether it may be signalled is for the caller to prove.
type Target struct {
	Process proc.ID
	// Address is where the inspector will listen. Port zero means that the kernel chooses.
	Address netip.AddrPort

	listeners []netip.AddrPort
}

// Examine checks that SIGUSR1 would safely open the process's inspector, and returns the reason as an error if not.
// script is the argument that names the JavaScript file. The arguments before it are Node's own options.
func Examine(snapshot *scan.Snapshot, process proc.Process, script string) (Target, error) {
	pid := process.PID
	program, err := snapshot.Program(pid)
	switch {
	case err != nil:
		return Target{}, fmt.Errorf("its executable cannot be read: %w", err)
	case !RunsNode(snapshot, pid):
		return Target{}, ErrNotNode
	case !program.CatchesUSR1:
		return Target{}, errors.New("it does not handle SIGUSR1, so the signal would open nothing or end it")
	case process.State == proc.Stopped:
		return Target{}, errors.New("it is stopped")
	}
	address, err := inspectorAddress(snapshot, pid, script)
	if err != nil {
		return Target{}, err
	}
	if err := checkPortIsFree(snapshot, pid, address); err != nil {
		return Target{}, err
	}
	sockets, err := snapshot.Sockets(pid)
	if err != nil {
		return Target{}, fmt.Errorf("its sockets cannot be read: %w", err)
	}
	target := Target{Process: process.ID, Address: address}
	for _, socket := range sockets {
		if socket.Listening && !socket.Unix {
			target.listeners = append(target.listeners, socket.Local)
		}
	}
	return target, nil
}

// RunsNode tells Node from a version manager's shim, which has the same arguments and can have the same name. It is false
// if that cannot be told.
func RunsNode(snapshot *scan.Snapshot, pid int) bool {
	program, err := snapshot.Program(pid)
	if err != nil {
		return false
	}
	// Packagers add a version to the name. Node ignores SIGPIPE from its start.
	name := strings.TrimRight(path.Base(program.Path), "0123456789.-")
	return (name == "node" || name == "nodejs") && program.IgnoresPipe && !mayBeWrapper(snapshot, pid)
}

// mayBeWrapper reports whether the process has passed its arguments on to a child.
func mayBeWrapper(snapshot *scan.Snapshot, pid int) bool {
	own, argsErr := snapshot.Args(pid)
	children, childrenErr := snapshot.Children(pid)
	if argsErr != nil || childrenErr != nil {
		return true
	}
	passedOn := own[1:]
	return len(passedOn) > 0 && slices.ContainsFunc(children, func(child int) bool {
		theirs, _ := snapshot.Args(child) // a wrapper's child is its own user's, and so can be read
		return len(theirs) > len(passedOn) && slices.Equal(theirs[len(theirs)-len(passedOn):], passedOn)
	})
}

func inspectorAddress(snapshot *scan.Snapshot, pid int, script string) (netip.AddrPort, error) {
	args, err := snapshot.Args(pid)
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("its arguments cannot be read: %w", err)
	}
	scriptAt := slices.Index(args, script)
	if script == "" || scriptAt < 1 {
		return netip.AddrPort{}, errors.New("its command line no longer shows Node's options, which say where the inspector opens")
	}
	env, err := snapshot.Env(pid, []string{"NODE_OPTIONS"})
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("its NODE_OPTIONS cannot be read: %w", err)
	}
	return addressFrom(env["NODE_OPTIONS"], args[1:scriptAt])
}

func checkPortIsFree(snapshot *scan.Snapshot, pid int, address netip.AddrPort) error {
	theirs, theirErr := snapshot.Network(pid)
	ours, ourErr := snapshot.Network(snapshot.Self())
	if err := errors.Join(theirErr, ourErr); err != nil {
		return fmt.Errorf("its network cannot be read: %w", err)
	}
	if theirs != ours {
		return errors.New("it has a network of its own; run reaperd in its container")
	}
	if address.Port() == 0 {
		return nil
	}
	listeners, err := snapshot.Listeners(pid, address, false)
	if err != nil {
		return fmt.Errorf("the listeners on port %d cannot be read: %w", address.Port(), err)
	}
	if len(listeners) > 0 {
		return fmt.Errorf("port %d, where its inspector would open, is in use", address.Port())
	}
	return nil
}
