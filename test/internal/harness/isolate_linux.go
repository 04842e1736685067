package harness

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	roleInit = "init"
	// exitNoIsolation is how the init says that it could not furnish its namespaces, and ran no test.
	exitNoIsolation = 111
	namespaces      = unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET
)

// runIsolated runs this binary again as the init of new namespaces. The flags override the caller's own.
func runIsolated(output io.Writer, flags ...string) (code int, ran bool) {
	runtime.LockOSThread() // Pdeathsig follows the thread that forked
	defer runtime.UnlockOSThread()
	cmd := again(roleInit)
	cmd.Args = append(cmd.Args, flags...)
	cmd.Stdout, cmd.Stderr = output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces, Setsid: true, Pdeathsig: unix.SIGKILL}
	if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
		// The user stays who they are, so that reaperd does not take itself for root.
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN}
	}
	err := cmd.Run()
	if cmd.ProcessState == nil || cmd.ProcessState.ExitCode() == exitNoIsolation {
		fmt.Fprintf(os.Stderr, "harness: no private namespaces (%v); `only` still limits reaperd to the tests' processes\n", err)
		return 0, false
	}
	return cmd.ProcessState.ExitCode(), true
}

// runInit, in the process that runIsolated started, runs the tests as its child and collects orphans until they end.
func runInit() (code int, was bool, err error) {
	if os.Getenv(roleVariable) != roleInit {
		return 0, false, nil
	}
	err = furnishNamespaces()
	if err == nil {
		err = replaceSharedFolders()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "harness:", err)
		return exitNoIsolation, true, nil
	}
	runtime.LockOSThread() // capabilities belong to a thread
	if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0); err != nil {
		return 0, true, fmt.Errorf("dropping capabilities: %w", err)
	}
	tests := again(roleTests)
	if err := tests.Start(); err != nil {
		return 0, true, err
	}
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return 0, true, err
		}
		if pid == tests.Process.Pid {
			return status.ExitStatus(), true, nil
		}
	}
}

func again(role string) *exec.Cmd {
	cmd := exec.Command(standInBinary(), os.Args[1:]...)
	cmd.Args[0] = os.Args[0]
	cmd.Env = append(os.Environ(), roleVariable+"="+role)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}

// furnishNamespaces mounts a fresh /proc and brings loopback up.
func furnishNamespaces() error {
	if os.Getpid() != 1 {
		return errors.New("not the init of a new PID namespace")
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("making mounts private: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mounting /proc: %w", err)
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	if err := unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request); err != nil {
		return fmt.Errorf("bringing loopback up: %w", err)
	}
	return nil
}

func inContainer(attr *syscall.SysProcAttr) error {
	attr.Cloneflags = namespaces
	return nil
}

func becomeSubreaper() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }
