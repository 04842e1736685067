// Package supervise runs a command for `reaperd exec`, and ends what it leaves behind.
//
// A Pulumi CLI finishes the steps in flight after one SIGINT, and abandons them after a second. Shells, npm and sst pass
// signals on, so nothing above a CLI is signalled while it lives. The ending goes from the inside out: the CLIs, sst,
// the command, and then whatever is left.
package supervise

import (
	"crypto/rand"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/internal/act/interrupt"
	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/scan"
)

const (
	// adoptsOrphans means that no descendant can leave the tree below this process.
	adoptsOrphans = runtime.GOOS == "linux"
	// lookEvery is how often descendants are noted where orphans go to pid 1.
	lookEvery = time.Second
)

// Options say what to run, and how to end it.
type Options struct {
	Argv    []string
	Timeout time.Duration // zero means none
	// CancelWait bounds the wait for updates, and for sst.
	CancelWait time.Duration
	// TermTimeout bounds the wait for the command once it has been passed a signal.
	TermTimeout time.Duration
	// Now also ends what has a long grace.
	Now bool
	// InterruptedByDaemon lists the CLIs that a daemon has interrupted. One with another state folder shares no record.
	InterruptedByDaemon func() []int
	// AfterReaping hears of each round of leftovers.
	AfterReaping func(*report.Reaping)
	// Flush gets the output written before exec exits, which it may do by a signal.
	Flush func()
}

type supervisor struct {
	Options
	reaper     *reaper.Reaper
	interrupts interrupt.Sender
	out        *terminal.Printer
	job        *job
	witness    *witness
	signals    chan os.Signal
	timeout    <-chan time.Time

	mark              string
	inheritedChildren bool

	// cause is empty until the command is cancelled. received stays zero if the timeout did that.
	cause      string
	received   syscall.Signal
	deadline   time.Time // of the waiting; zero until the ending has begun
	passedOn   time.Time
	updateSeen time.Time
	// workDeadline ends the wait for working leftovers. It is zero until one has been seen.
	workDeadline time.Time
	// cancelled holds the processes that the cancel was meant for. It is nil until a look has followed one.
	cancelled map[scan.ID]bool

	byDaemon []int
	clis     map[scan.ID]*cli
	asked    map[scan.ID]bool // to stop
}

// Run returns the status to exit with. It takes over the signals and the children of the process, which must then exit.
func Run(r *reaper.Reaper, options Options, out *terminal.Printer) (int, error) {
	if err := r.SelfTest(); err != nil {
		return 0, err
	}
	s := &supervisor{
		Options: options, reaper: r, interrupts: interrupt.Sender{Reaper: r}, out: out, signals: make(chan os.Signal, 1),
		mark: os.Getenv(markVariable) + rand.Text(), inheritedChildren: hasChildren(), clis: map[scan.ID]*cli{}, asked: map[scan.ID]bool{},
	}
	signal.Notify(s.signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // nohup holds for the command too
		signal.Notify(s.signals, syscall.SIGHUP)
	}

	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, markVariable+"=") })
	s.newWitness() // first, so that it is ready when the command starts
	var err error
	if s.job, err = startJob(s.Argv, append(env, markVariable+"="+s.mark)); err != nil {
		return 0, err
	}
	if s.Timeout > 0 {
		s.timeout = time.After(s.Timeout)
	}
	s.witness.join(s.job.pid)
	s.watch()
	s.job.beginEnding()
	if err := s.cleanUp(); err != nil {
		s.say("could not clean up: %v", err)
	}
	s.witness.dismiss()
	s.Flush()
	return s.exitStatus(), nil
}

func (s *supervisor) say(format string, args ...any) { s.out.Linef("reaperd: "+format, args...) }

// watch returns when the command has exited or is cancelled.
func (s *supervisor) watch() {
	for s.cause == "" && !s.job.hasExited() {
		if adoptsOrphans {
			s.wait(time.Hour)
		} else if s.wait(lookEvery); s.cause == "" {
			_, _ = s.look() // the next one may do better
		}
	}
	if s.cause == "" {
		s.deadline = time.Now().Add(s.CancelWait)
	}
}

// wait deals with one event, if any comes in time.
func (s *supervisor) wait(limit time.Duration) {
	exited := s.job.exited
	if s.job.hasExited() && !s.deadline.IsZero() {
		exited = nil
	}
	select {
	case received := <-s.signals:
		s.cancel("got "+unix.SignalName(received.(syscall.Signal)), received.(syscall.Signal))
	case <-s.timeout:
		s.cancel("timed out after "+terminal.Duration(s.Timeout.Seconds()), 0)
	case <-s.witness.gone:
		s.noteSignalToGroup()
	case <-s.job.quit:
		s.deadline, s.workDeadline = time.Now(), time.Now()
	case <-exited:
	case <-time.After(limit):
	}
}

// cancel absorbs every cause but the first.
func (s *supervisor) cancel(cause string, received syscall.Signal) {
	if s.cause != "" {
		return
	}
	s.cause, s.received, s.deadline = cause, received, time.Now().Add(s.CancelWait)
	if !s.workDeadline.IsZero() {
		s.workDeadline = time.Now() // only that wait was left to cancel
	}
	s.byDaemon = s.InterruptedByDaemon()
	if received == 0 {
		s.say("%s", cause)
	} else {
		time.Sleep(broadcastTime)
	}
}

func (s *supervisor) exitStatus() int {
	if byKeyboard := s.job.release(); byKeyboard && (s.cause == "" || s.received == syscall.SIGINT) {
		dieOfInterrupt()
	}
	switch {
	case s.received != 0:
		return exitSignalled + int(s.received)
	case s.cause != "":
		return exitTimedOut
	}
	return s.job.exitStatus()
}
