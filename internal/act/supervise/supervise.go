// Package supervise runs a command for `reaperd exec`, and ends what it leaves behind.
//
// exec is two processes. The front is the one that the caller started: it hears the signals, and exits with the status.
// Its child, the supervisor, does the work, and so can finish a cancel after the front has been killed.
//
// A Pulumi CLI finishes the steps in flight after one SIGINT, and abandons them after a second. Shells, npm and sst pass
// signals on, so nothing above a CLI is asked to stop while it lives. A cancel goes from the inside out: the CLIs, their
// drivers, the shells of the script, the command, and then whatever is left.
package supervise

import (
	"crypto/rand"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/recovery"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// Options say what to run, and how to end it.
type Options struct {
	Argv []string
	// Timeout is zero if there is none.
	Timeout time.Duration
	// CancelWait bounds the wait for updates and their drivers, and then once more the wait for the script's traps.
	CancelWait time.Duration
	// Now also ends what has a long grace.
	Now    bool
	Config config.Loaded
	// Survey reads the stacks in the scope. It is given the records of the runs that exec has watched.
	Survey func(recovery.Scope, []recovery.Record) (*recovery.Survey, error)
	// Out is exec's stderr. Flush gets its lines written before exec exits.
	Out   *terminal.Printer
	Flush func()
}

// Supervise does the supervisor's work, and returns the status to exit with. It takes over the signals and the children
// of the process, which must then exit.
func Supervise(r *reaper.Reaper, options Options) (int, error) {
	front, err := connectToFront()
	if err != nil {
		return 0, err
	}
	mark := os.Getenv(markVariable) + rand.Text()
	host := newMachine(r, options, mark)
	s := newSupervisor(host, options, mark)
	s.termTimeout = r.Policy().TermTimeout
	s.dryRun = r.Policy().DryRun
	s.cancels = front.cancels
	s.frontGone = front.gone
	s.startWitness = startWitness
	s.replaceWitness() // It comes first, so that it is ready when the command starts.
	if err := r.SelfTest(); err != nil {
		return 0, err
	}
	suShell := findShellOfSu(front)
	s.callerHasGone = func() bool { return suShell.PID != 0 && r.HasExited(suShell) }

	job, err := startJob(options.Argv, environmentWith(mark), front)
	if err != nil {
		return 0, err
	}
	s.command = job
	s.witness.join(job.pid())
	s.watch()
	job.beginEnding()
	s.finish()

	status := s.exitStatus(job.exitStatus())
	diedOf := job.release()
	if s.endsAsCtrlC(diedOf) && job.terminal.isOurs() {
		front.ask(dieOfInterrupt, 0)
	}
	for s.mustStay() {
		options.Flush()
		front.ask(exitNow, byte(status))
		s.stayLonger()
	}
	s.witness.dismiss()
	options.Flush()
	host.close()
	return status, nil
}

func environmentWith(mark string) []string {
	isMark := func(entry string) bool { return strings.HasPrefix(entry, markVariable+"=") }
	return append(slices.DeleteFunc(os.Environ(), isMark), markVariable+"="+mark)
}

func (s *supervisor) exitStatus(ofCommand int) int {
	switch {
	case s.received != 0:
		return exitSignalled + int(s.received)
	case s.isCancelled():
		return exitTimedOut
	}
	return ofCommand
}

// endsAsCtrlC reports whether a SIGINT has killed the command, itself or as the cause of a cancel.
func (s *supervisor) endsAsCtrlC(commandDiedOf syscall.Signal) bool {
	if s.isCancelled() {
		return s.received == syscall.SIGINT && commandDiedOf != 0
	}
	return commandDiedOf == syscall.SIGINT
}
