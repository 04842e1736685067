package supervise

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/kill"
)

// RunFront starts the supervisor with this process's command line, and stands in for it until it is done. It returns the
// status to exit with.
//
// The supervisor has a process group of its own, so that whoever kills exec's group leaves it to finish the cancel. The
// front is therefore the only part of exec that the caller's signals and job control reach.
func RunFront() (int, error) {
	ignored := ignoredByCaller()
	signals := make(chan os.Signal, 64)
	listen(signals)
	signal.Notify(signals, syscall.SIGCONT, syscall.SIGWINCH)
	supervisor, link, err := startSupervisor(ignored)
	if err != nil {
		return 0, fmt.Errorf("starting the supervisor: %w", err)
	}
	go func() {
		for received := range signals {
			_, _ = link.Write([]byte{byte(received.(syscall.Signal))}) // If the supervisor has gone, the front is about to.
		}
	}()
	exited := make(chan int, 1)
	go func() { exited <- collectUntil(supervisor) }()

	f := frontProcess{link: link, signals: signals}
	status, isLetGo := f.serve()
	if !isLetGo {
		status = <-exited
	}
	if f.diesOfInterrupt {
		raiseInterrupt()
	}
	return status, nil
}

// listen catches the signals that exec passes on or takes for a cancel. That includes a SIGINT which the caller ignores,
// as a Pulumi CLI does. Under nohup it leaves SIGHUP ignored.
func listen(signals chan<- os.Signal) {
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
}

func startSupervisor(ignored []syscall.Signal) (pid int, link *os.File, err error) {
	self, err := ownExecutable()
	if err != nil {
		return 0, nil, err
	}
	// The supervisor inherits its end under the same number, which leaves the caller's own descriptors as they are.
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return 0, nil, err
	}
	syscall.CloseOnExec(ends[0])
	defer func() { _ = syscall.Close(ends[1]) }()

	introduction := fmt.Sprintf(linkFormat, ends[1], os.Getpid(), unix.Getpgrp(), formatSignals(ignored))
	attributes := &syscall.ProcAttr{
		Env:   append(os.Environ(), linkVariable+"="+introduction),
		Files: []uintptr{0, 1, 2},
		Sys:   &syscall.SysProcAttr{Setpgid: true},
	}
	restore := blockStops()
	defer restore()
	pid, err = syscall.ForkExec(self, append([]string{supervisorName}, os.Args[1:]...), attributes)
	return pid, os.NewFile(uintptr(ends[0]), "link"), err
}

// collectUntil collects every child, as the init of a container must, and returns the exit status of the supervisor.
func collectUntil(supervisor int) int {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if pid == supervisor {
			return shellStatus(status)
		}
		if errors.Is(err, syscall.ECHILD) {
			return exitCannotRun
		}
	}
}

// frontProcess is the front's own side of the link.
type frontProcess struct {
	link    *os.File
	signals chan os.Signal
	// catchesSuspend is set once Ctrl-Z could reach exec in place of the command.
	catchesSuspend  bool
	diesOfInterrupt bool
}

// serve does as the supervisor asks, until that exits or lets the front go with a status.
func (f *frontProcess) serve() (status int, isLetGo bool) {
	message := make([]byte, 2)
	for {
		if _, err := io.ReadFull(f.link, message); err != nil {
			return 0, false
		}
		switch request(message[0]) {
		case answerWhenAwake:
			_, _ = f.link.Write([]byte{awake}) // If the supervisor has gone, the next read says so.
		case catchSuspend:
			f.catchSuspend()
		case suspend:
			f.suspend(syscall.Signal(message[1]))
		case dieOfInterrupt:
			f.diesOfInterrupt = true
		case exitNow:
			return int(message[1]), true
		}
	}
}

func (f *frontProcess) catchSuspend() {
	f.catchesSuspend = true
	signal.Notify(f.signals, syscall.SIGTSTP)
}

// suspend stops exec's own group, as the terminal would have. Its errors are dropped, since the group holds the front.
func (f *frontProcess) suspend(reason syscall.Signal) {
	if reason != syscall.SIGTSTP || !f.catchesSuspend {
		_ = kill.Relay(0, reason)
		return
	}
	stopOwnGroup()
	f.catchSuspend()
}

// raiseInterrupt ends exec as Ctrl-C ended the command. A shell leaves a loop or a script only for that, not for 130.
func raiseInterrupt() {
	signal.Reset(syscall.SIGINT)
	if kill.Relay(os.Getpid(), syscall.SIGINT) == nil {
		time.Sleep(time.Second) // The signal may go to another thread.
	}
}
