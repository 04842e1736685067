package supervise

import (
	"fmt"
	"io"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	supervisorPID = 2
	commandPID    = 10
)

// actor is a process that is there from one time to another, counted from the start of the command.
type actor struct {
	name        string
	pid, parent int
	from, until time.Duration
	// executesFrom is when a CLI has started its program.
	executesFrom time.Duration
	works        bool
	ownGroup     bool
	ended        bool
}

// stage is a [host] and a [command] whose processes follow a plan, on the fake clock of synctest.
type stage struct {
	began  time.Time
	actors []*actor
	events []string
	paused bool
}

func (s *stage) now() time.Duration { return time.Since(s.began) }

func (s *stage) actor(pid int) *actor {
	for _, a := range s.actors {
		if a.pid == pid && !a.ended && s.now() >= a.from && (a.until == 0 || s.now() < a.until) {
			return a
		}
	}
	return nil
}

func (s *stage) note(what string, pid int) {
	s.events = append(s.events, fmt.Sprintf("%v %s %s", s.now().Truncate(time.Second), what, s.actor(pid).name))
}

func (s *stage) Process(pid int) (proc.Process, error) {
	a := s.actor(pid)
	if a == nil {
		return proc.Process{}, proc.ErrGone
	}
	p := proc.Process{ID: proc.ID{PID: pid}, PPID: a.parent, Group: commandPID, Age: s.now() - a.from}
	if a.ownGroup {
		p.Group = pid
	}
	if pid == commandPID && s.paused {
		p.State = proc.Stopped
	}
	return p, nil
}

func (s *stage) look(bool) (tree, error) {
	t := tree{facts: s}
	for _, a := range s.actors {
		process, err := s.Process(a.pid)
		f := policy.Finding{Process: process, Executable: a.name, Verdict: verdict.Orphaned, Shell: a.name == "bash"}
		if a.works {
			f.Verdict, f.Waits, f.Work = verdict.Protected, true, "it is using the CPU"
		}
		switch {
		case err != nil:
		case a.name == "pulumi":
			t.updates = append(t.updates, policy.Update{Finding: f, Operation: "up", Interruptible: true, Executing: s.now() >= a.executesFrom})
		default:
			if len(s.updatesBelow(a)) > 0 {
				f.Verdict = verdict.Protected
			}
			t.processes = append(t.processes, f)
		}
	}
	return t, nil
}

func (s *stage) updatesBelow(parent *actor) []*actor {
	return slices.DeleteFunc(slices.Clone(s.actors), func(a *actor) bool {
		return a.name != "pulumi" || a.parent != parent.pid || s.actor(a.pid) == nil
	})
}

func (s *stage) end(scope reaper.Scope) (*report.Reaping, error) {
	for _, pid := range scope.PIDs {
		s.note("end", pid)
		s.actor(pid).ended = true
	}
	return &report.Reaping{}, nil
}

func (s *stage) interrupt(_ tree, u *policy.Update) error {
	return s.send(u.Process.ID, kill.Interrupt)
}

func (s *stage) askToStop(_ tree, f *policy.Finding, signal kill.Signal) error {
	s.paused = s.paused && f.Process.PID != commandPID
	return s.send(f.Process.ID, signal)
}

func (s *stage) send(id proc.ID, signal kill.Signal) error {
	s.note(string(signal), id.PID)
	return nil
}

func (s *stage) pause() {
	s.paused = true
	s.note("pause", commandPID)
}

func (s *stage) passOn(signal syscall.Signal) {
	s.paused = false
	s.note(unix.SignalName(signal), commandPID)
}

func (s *stage) hasExited() bool                            { return s.actor(commandPID) == nil }
func (*stage) leftNothing() bool                            { return false }
func (*stage) Self() int                                    { return supervisorPID }
func (*stage) Args(int) ([]string, error)                   { return nil, nil }
func (*stage) Env(int, []string) (map[string]string, error) { return nil, nil }
func (*stage) Stream(int, int) (proc.Stream, error)         { return proc.Stream{}, nil }
func (*stage) noteInterrupted(proc.ID)                      {}
func (*stage) interruptedByDaemon() []int                   { return nil }
func (*stage) beginCancel(tree)                             {}
func (*stage) holdStdout(tree, int) bool                    { return true }
func (*stage) holdsOutput() bool                            { return false }
func (*stage) keepOutput()                                  {}
func (*stage) advise()                                      {}
func (*stage) pid() int                                     { return commandPID }
func (*stage) exits() <-chan struct{}                       { return nil }
func (*stage) quits() <-chan struct{}                       { return nil }
func (*stage) wake()                                        {}
func (*stage) mayBeCtrlC(syscall.Signal) bool               { return false }
func (*stage) mayHaveReadCtrlC() bool                       { return false }

func TestTiming(t *testing.T) {
	const second, minute = time.Second, time.Minute
	theCommand := func(name string, until time.Duration) *actor {
		return &actor{name: name, pid: commandPID, parent: supervisorPID, until: until}
	}
	for name, c := range map[string]struct {
		actors []*actor
		// signalAt is when exec gets SIGINT.
		signalAt, timeout time.Duration
		// groupSignalAt is when a signal kills the witness.
		groupSignalAt time.Duration
		want          []string
		takes         time.Duration
		stays         bool
	}{
		"a command that ignores the signal has term_timeout": {
			actors: []*actor{theCommand("node", 0)}, signalAt: second,
			want: []string{"1s SIGINT node", "6s end node"}, takes: 6 * second,
		},
		"a CLI without a program gets 5 s to start one": {
			actors:   []*actor{theCommand("make", 20*second), {name: "pulumi", pid: 11, parent: commandPID, until: 20 * second, executesFrom: time.Hour}},
			signalAt: second, want: []string{"6s SIGINT pulumi"}, takes: 20 * second,
		},
		"the timeout interrupts a CLI once, and leaves it after the wait": {
			actors:  []*actor{theCommand("make", 0), {name: "pulumi", pid: 11, parent: commandPID}},
			timeout: 30 * minute, want: []string{"30m0s SIGINT pulumi"}, takes: 35 * minute,
		},
		"a trap has the whole wait again, and its CLI gets no signal": {
			actors: []*actor{
				theCommand("bash", 8*minute),
				{name: "pulumi", pid: 11, parent: commandPID, until: 4 * minute},
				{name: "pulumi", pid: 12, parent: commandPID, from: 4*minute + 20*second, until: 8 * minute},
			},
			signalAt: second, want: []string{"1s pause bash", "1s SIGINT pulumi", "4m0s SIGTERM bash"}, takes: 8 * minute,
		},
		"a trap that has begun before exec is signalled is not cut": {
			actors: []*actor{
				theCommand("bash", minute),
				{name: "pulumi", pid: 11, parent: commandPID, from: 10500 * time.Millisecond, until: minute},
				{name: "bash", pid: 12, parent: commandPID, from: 10500 * time.Millisecond, until: minute, ownGroup: true},
			},
			groupSignalAt: 10 * second, signalAt: 11 * second, takes: minute,
		},
		"a trap that never ends is ended after the wait": {
			actors: []*actor{theCommand("bash", 0)}, signalAt: second,
			want: []string{"1s pause bash", "1s SIGTERM bash", "5m1s end bash"}, takes: 5*minute + second,
		},
		"a shell whose program will not stop has term_timeout": {
			actors: []*actor{theCommand("bash", 0), {name: "node", pid: 11, parent: commandPID}}, signalAt: second,
			want: []string{"1s pause bash", "1s SIGTERM bash", "1s SIGTERM node", "6s end bash", "6s end node"}, takes: 6 * second,
		},
		"a script stays paused while its CLI outlasts the wait": {
			actors: []*actor{theCommand("bash", 0), {name: "pulumi", pid: 11, parent: commandPID}}, signalAt: second,
			want: []string{"1s pause bash", "1s SIGINT pulumi"}, takes: 5*minute + second, stays: true,
		},
		"a driver is asked after its CLI, and has the wait": {
			actors:   []*actor{theCommand("sst", 2*minute), {name: "pulumi", pid: 11, parent: commandPID, until: 10 * second}},
			signalAt: second, want: []string{"1s SIGINT pulumi", "10s SIGINT sst"}, takes: 2 * minute,
		},
		"a working leftover has 30 s": {
			actors: []*actor{theCommand("make", second), {name: "xz", pid: 11, parent: supervisorPID, works: true}},
			takes:  31 * second,
		},
		"an update that outlives the command is only waited for": {
			actors: []*actor{theCommand("make", second), {name: "pulumi", pid: 11, parent: supervisorPID, until: 3 * minute}},
			takes:  3 * minute,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				stage := &stage{began: time.Now(), actors: c.actors}
				s := newSupervisor(stage, Options{Timeout: c.timeout, CancelWait: 5 * minute, Out: terminal.NewPrinter(io.Discard)}, "mark")
				s.command = stage
				s.witness = &witness{}
				if c.groupSignalAt > 0 {
					gone := make(chan struct{})
					s.witness.gone = gone
					s.startWitness = func() (*witness, error) { return &witness{}, nil }
					time.AfterFunc(c.groupSignalAt, func() { close(gone) })
				}
				s.termTimeout = 5 * second
				s.callerHasGone = func() bool { return false }
				cancels := make(chan syscall.Signal, 1)
				s.cancels = cancels
				if c.signalAt > 0 {
					time.AfterFunc(c.signalAt, func() { cancels <- syscall.SIGINT })
				}

				s.watch()
				s.finish()
				if !slices.Equal(stage.events, c.want) {
					t.Errorf("got %q\nwant %q", stage.events, c.want)
				}
				if took := stage.now().Truncate(second); took != c.takes || s.mustStay() != c.stays {
					t.Errorf("it took %v, want %v; it stays: %v", took, c.takes, s.mustStay())
				}
			})
		})
	}
}
