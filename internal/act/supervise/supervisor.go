package supervise

import (
	"cmp"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	// watchEvery is how often the command's processes are noted while it runs, and pollEvery how often after that.
	watchEvery = 500 * time.Millisecond
	pollEvery  = 200 * time.Millisecond
	// broadcastTime lets whoever signals a whole tree, one process after another, get as far as the witness.
	broadcastTime = 100 * time.Millisecond
	// shortestStay keeps a short --cancel-wait from making a supervisor that stays repeat itself all the time.
	shortestStay = time.Minute
)

// host is all that the supervisor knows of the machine. Tests of its timing have one of their own.
type host interface {
	// look makes every earlier tree stale. Once the ending has begun, descent from the command is a proof.
	look(ending bool) (tree, error)
	// interrupt sends a CLI its one SIGINT, and noteInterrupted records that it has had a signal from elsewhere.
	interrupt(tree, *policy.Update) error
	noteInterrupted(cli proc.ID)
	// interruptedByDaemon lists the pids of CLIs. A daemon with another state folder shares no record of them.
	interruptedByDaemon() []int
	// askToStop signals a process that ends in its own time.
	askToStop(tree, *policy.Finding, kill.Signal) error
	send(proc.ID, kill.Signal) error
	// end returns when the processes of the scope have gone, or cannot be ended.
	end(reaper.Scope) (*report.Reaping, error)

	// beginCancel records the cancel for `reaperd wait`, and holds exec's output open.
	beginCancel(tree)
	// holdStdout reports whether it has given the stdout of a process a reader that cannot be paused.
	holdStdout(t tree, pid int) bool
	holdsOutput() bool
	// keepOutput is called once nobody may be reading exec's output any more.
	keepOutput()
	// advise prints the steps for the stacks that the command's runs have left in need of them.
	advise()
}

// command is the supervisor's view of its [job].
type command interface {
	pid() int
	hasExited() bool
	// leftNothing is true if it has exited, and the kernel says that no descendant of it remains.
	leftNothing() bool
	// exits is closed when it has exited, and quits is told of a SIGQUIT during the ending.
	exits() <-chan struct{}
	quits() <-chan struct{}
	// pause and wake do so whatever the policy says. wake is for its whole process group.
	pause()
	wake()
	// passOn gives it a signal that was meant for it.
	passOn(syscall.Signal)
	// mayBeCtrlC reports whether a signal to exec could have come from the keyboard.
	mayBeCtrlC(syscall.Signal) bool
	// mayHaveReadCtrlC reports whether one of its processes could have read that key, so that nobody else heard it.
	mayHaveReadCtrlC() bool
}

// supervisor decides what happens when. One goroutine makes all the calls.
type supervisor struct {
	Options
	termTimeout time.Duration
	dryRun      bool
	mark        string

	host         host
	command      command
	witness      *witness
	startWitness func() (*witness, error)

	// These are the causes of a cancel. Each channel is nil once it has been heard.
	cancels       <-chan syscall.Signal
	frontGone     <-chan struct{}
	timeout       <-chan time.Time
	callerHasGone func() bool

	// cause is empty until the command is cancelled. received stays zero if the timeout did that.
	cause       string
	received    syscall.Signal
	cancelledAt time.Time
	// deadline ends the waiting. It is zero until the ending has begun.
	deadline time.Time
	// workDeadline ends the wait for working leftovers. It is zero until one has been seen.
	workDeadline time.Time
	// groupSignalledAt is when a signal to the command's process group last killed the witness.
	groupSignalledAt time.Time
	updateSeenAt     time.Time
	passedOnAt       time.Time

	hasLooked bool
	// cancelled holds the processes that the cancel was meant for. It is nil until a look has followed one.
	cancelled map[proc.ID]bool
	// byDaemon lists the CLIs that a daemon had interrupted at the time of the cancel.
	byDaemon []int
	clis     map[proc.ID]*cli
	// asked holds the drivers and inner execs that were asked to stop.
	asked  map[proc.ID]bool
	script script
	// leftUnfinished is set if the last clean-up left an update or its driver running.
	leftUnfinished bool
}

func newSupervisor(host host, options Options, mark string) *supervisor {
	return &supervisor{
		Options: options,
		mark:    mark,
		host:    host,
		clis:    map[proc.ID]*cli{},
		asked:   map[proc.ID]bool{},
		script:  newScript(),
	}
}

func (s *supervisor) say(format string, args ...any) { s.Out.Linef("reaperd: "+format, args...) }

func (s *supervisor) isCancelled() bool { return s.cause != "" }

// proof is what the history says of a signal.
func (s *supervisor) proof() string { return "reaperd exec " + cmp.Or(s.cause, "saw its command exit") }

func (s *supervisor) look() (tree, error) {
	s.hasLooked = true
	t, err := s.host.look(!s.deadline.IsZero())
	return t.without(s.witness.pid), err
}

// watch returns when the command has exited or is cancelled. Its looks note each run while there is still something to
// read, and on macOS they are how exec knows a process whose parent has gone.
func (s *supervisor) watch() {
	if s.Timeout > 0 {
		s.timeout = time.After(s.Timeout)
	}
	for {
		s.wait(watchEvery)
		if s.isCancelled() {
			return
		}
		if s.command.hasExited() {
			s.deadline = time.Now().Add(s.CancelWait)
			return
		}
		_, _ = s.look() // The next one may do better.
	}
}

// wait deals with one event, if any comes in time.
func (s *supervisor) wait(limit time.Duration) {
	exits := s.command.exits()
	if s.command.hasExited() && !s.deadline.IsZero() {
		exits = nil
	}
	select {
	case received := <-s.cancels:
		s.cancel("got "+unix.SignalName(received), received)
	case <-s.frontGone:
		s.frontGone = nil
		s.cancel("was killed", syscall.SIGTERM)
		s.host.keepOutput()
	case <-s.timeout:
		s.cancel("timed out after "+terminal.Duration(s.Timeout.Seconds()), 0)
	case <-s.witness.gone:
		s.noteSignalToGroup()
	case <-s.command.quits():
		s.deadline = time.Now()
		s.workDeadline = time.Now()
	case <-exits:
	case <-time.After(limit):
	}
	if !s.isCancelled() && s.callerHasGone() {
		s.say("the shell that su started has gone, so the command is cancelled")
		s.cancel("lost the shell that su started", syscall.SIGTERM)
	}
}

// cancel absorbs every cause but the first.
func (s *supervisor) cancel(cause string, received syscall.Signal) {
	if s.isCancelled() {
		return
	}
	s.cause = cause
	s.received = received
	s.cancelledAt = time.Now()
	s.deadline = s.cancelledAt.Add(s.CancelWait)
	if !s.workDeadline.IsZero() {
		s.workDeadline = s.cancelledAt // Only that wait was left to cancel.
	}
	if t, err := s.look(); err == nil {
		s.host.beginCancel(t)
	}
	s.byDaemon = s.host.interruptedByDaemon()
	if received == 0 {
		s.say("%s", cause)
	} else {
		time.Sleep(broadcastTime)
	}
}

// windDown returns the last tree once nothing remains that can stop by itself, or the wait is over.
func (s *supervisor) windDown() (tree, error) {
	for {
		// The witness answers first, since a signal must follow its look closely.
		noSignalPending := s.witness.unharmed()
		t, err := s.look()
		busy := err != nil || s.advance(t, noSignalPending)
		if !busy || !time.Now().Before(s.deadline) {
			return t, err
		}
		s.wait(min(pollEvery, time.Until(s.deadline)))
	}
}

// advance takes the ending one step further, from the inside out. It reports whether there is something to wait for.
func (s *supervisor) advance(t tree, noSignalPending bool) (busy bool) {
	if s.isCancelled() {
		if !noSignalPending && s.witness.hasDied() {
			return true // Who has had that signal must be noted first.
		}
		s.noteCancelled(t)
		s.pauseScript(t)
	}
	if len(t.updates) > 0 {
		s.updateSeenAt = time.Now()
		for i := range t.updates {
			s.attend(t, &t.updates[i], noSignalPending)
		}
		return true
	}
	return s.stopOwners(t) || s.stopScript(t) || s.stopCommand(t)
}

// stopCommand reports whether the command may still exit by itself. The signal that it gets is its sender's, which
// would have reached it without exec, so no policy holds it back. The timeout is exec's own, and goes by the judge.
func (s *supervisor) stopCommand(t tree) (busy bool) {
	command := t.findingOf(s.command.pid())
	if s.received == 0 || s.command.hasExited() || (command != nil && s.script.shells[command.Process.ID] != nil) {
		return false
	}
	if s.passedOnAt.IsZero() {
		s.passedOnAt = time.Now()
		if command != nil {
			s.noteTold(t, command.Process.ID)
		}
		s.command.passOn(s.received)
	}
	return time.Since(s.passedOnAt) < s.termTimeout
}

// finish ends what can be ended, and says what remains to do.
func (s *supervisor) finish() {
	if !s.hasLooked && s.command.leftNothing() {
		return // A first look reads the whole host, which can take longer than a brief command did.
	}
	if err := s.cleanUp(); err != nil {
		s.say("could not clean up: %v", err)
		s.leftUnfinished = false
		s.resumeScript()
	}
	s.host.advise()
}

// mustStay reports whether the supervisor has to outlive the front. Without it a paused script would go on to its next
// line, and an update that is still finishing could lose the reader of its output.
func (s *supervisor) mustStay() bool {
	return s.script.isPaused() || (s.leftUnfinished && s.host.holdsOutput())
}

func (s *supervisor) stayLonger() {
	s.host.keepOutput()
	s.deadline = time.Now().Add(max(s.CancelWait, shortestStay))
	s.finish()
}
