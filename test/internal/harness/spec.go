package harness

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
)

// Spec describes a stand-in. By default it idles, and exits on SIGTERM, SIGINT, SIGHUP and SIGQUIT.
type Spec struct {
	// Argv is free: argv[0] need not exist. Its last element also becomes the kernel's name of the process.
	Argv []string
	// Env is added to the parent's environment.
	Env []string
	// Dir is the working directory, made if missing. The default is the parent's, or the World's.
	Dir     string
	Streams Streams

	Group   bool // leads a process group
	Session bool // leads a session
	// UID runs it as another user, with the same number as its group. It needs root.
	UID uint32
	// Container makes it pid 1 of new PID, mount and network namespaces. It needs Linux and root.
	Container bool
	Subreaper bool // Linux only
	// KeepZombies makes it never collect its children.
	KeepZombies bool

	Spin bool // uses all the CPU that it can get, at low priority
	// IgnoreSignals makes it record signals and go on.
	IgnoreSignals bool
	// StopsChildren makes it kill the groups of its children when a signal makes it exit, as the Pulumi CLI does.
	StopsChildren bool
	// ForkOnTerm is a child that it starts on SIGTERM, before it exits or goes on. See [Process.Forked].
	ForkOnTerm *Spec

	// Wrapper is the name and the arguments of a script that a real /bin/sh runs, with the stand-in as its child.
	// Streams, Group, Session and UID then apply to the shell. See [Process.Parent].
	Wrapper []string
	// Via is a command, such as nohup or nsenter, to which the command that starts the stand-in is appended.
	// Streams, Group, Session and UID then apply to it.
	Via []string
}

// Streams says what stdin, stdout and stderr are. The parent holds the far ends until it exits.
type Streams int

// The choices of Streams.
const (
	Null        Streams = iota
	Pipes               // on all three, as a language host or a provider has
	OutputPipes         // and /dev/null on stdin, as a program has
	Sockets             // socket pairs on all three, as a child of Node has
	File                // /dev/null on stdin and a file on the others, as under nohup
	Inherited           // the parent's
)

const standInVariable = "REAPERD_STAND_IN"

// controlFiles is the folder through which the test and one stand-in talk.
type controlFiles string

func (c controlFiles) plan() string     { return filepath.Join(string(c), "plan") }
func (c controlFiles) commands() string { return filepath.Join(string(c), "commands") } // a named pipe
func (c controlFiles) replies() string  { return filepath.Join(string(c), "replies") }
func (c controlFiles) signals() string  { return filepath.Join(string(c), "signals") }
func (c controlFiles) forked() string   { return filepath.Join(string(c), "forked") }
func (c controlFiles) output() string   { return filepath.Join(string(c), "output") }
func (c controlFiles) named(name string) string {
	return filepath.Join(string(c), "bin", filepath.Base(name))
}

func (c controlFiles) script(name string) string {
	return filepath.Join(string(c), "scripts", filepath.Base(name))
}

// plan is what a stand-in reads at its start. It is a gob, since JSON would mend arguments that are not UTF-8.
type plan struct {
	Spec
	Binary string
	Fork   controlFiles // of ForkOnTerm
}

func (c controlFiles) readPlan() (plan, error) {
	var p plan
	file, err := os.Open(c.plan())
	if err != nil {
		return p, err
	}
	err = gob.NewDecoder(file).Decode(&p)
	return p, errors.Join(err, file.Close())
}

// spawn starts the planned stand-in as a child of the caller, who must keep the far ends of its streams.
func spawn(files controlFiles, env []string) (child *os.Process, far []*os.File, err error) {
	p, err := files.readPlan()
	if err != nil {
		return nil, nil, err
	}
	variable := standInVariable + "=" + string(files)
	cmd := &exec.Cmd{Path: files.named(p.Argv[0]), Args: p.Argv}
	switch {
	case p.Via != nil:
		cmd = exec.Command(p.Via[0], slices.Concat(p.Via[1:], []string{"/usr/bin/env", variable, p.Binary})...)
	case p.Wrapper != nil:
		cmd = exec.Command("/bin/sh", append([]string{files.script(p.Wrapper[0])}, p.Wrapper[1:]...)...)
	}
	cmd.Dir = p.Dir
	cmd.Env = slices.Concat(env, p.Env, []string{variable})
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: p.Session, Setpgid: p.Group && !p.Session}
	if p.UID != 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: p.UID, Gid: p.UID}
	}
	if p.Container {
		if err := inContainer(cmd.SysProcAttr); err != nil {
			return nil, nil, err
		}
	}
	var near [3]*os.File
	for fd := range near {
		var other *os.File
		if near[fd], other, err = openStream(p.Streams, fd, files); err != nil {
			return nil, nil, err
		}
		defer func() { _ = near[fd].Close() }()
		if other != nil {
			far = append(far, other)
		}
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = near[0], near[1], near[2]
	if err := cmd.Start(); err != nil {
		return nil, nil, fmt.Errorf("starting %s: %w", p.Argv[0], err)
	}
	return cmd.Process, far, nil
}

func openStream(streams Streams, fd int, files controlFiles) (near, far *os.File, err error) {
	switch {
	case streams == Pipes && fd == 0:
		return os.Pipe()
	case (streams == Pipes || streams == OutputPipes) && fd > 0:
		far, near, err = os.Pipe()
	case streams == File && fd > 0:
		near, err = os.OpenFile(files.output(), os.O_WRONLY|os.O_APPEND, 0)
	case streams == Sockets:
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
		if err != nil {
			return nil, nil, err
		}
		return closeOnExec(pair[0]), closeOnExec(pair[1]), nil
	case streams == Inherited:
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		duplicate, err := syscall.Dup(fd)
		if err != nil {
			return nil, nil, err
		}
		near = closeOnExec(duplicate)
	default:
		near, err = os.OpenFile(os.DevNull, os.O_RDWR, 0)
	}
	return near, far, err
}

func closeOnExec(fd int) *os.File {
	syscall.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), "descriptor")
}
