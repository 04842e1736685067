package harness

import (
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestMain(m *testing.M) { Main(m) }

// complaints keeps the failures of assertions that are meant to fail.
type complaints struct {
	*testing.T
	made []string
}

func (c *complaints) Errorf(format string, args ...any) {
	c.made = append(c.made, fmt.Sprintf(format, args...))
}

// Every "never signalled" in the scenarios rests on this.
func TestAssertUntouchedNoticesEverySignal(t *testing.T) {
	for _, signal := range []unix.Signal{unix.SIGTERM, unix.SIGINT, unix.SIGCONT, unix.SIGUSR1, unix.SIGKILL} {
		for _, stopped := range []bool{false, true} {
			c := &complaints{T: t}
			p := New(c).Start(Spec{Argv: []string{"node"}, IgnoreSignals: true})
			if p.AssertUntouched(); len(c.made) > 0 {
				t.Fatalf("before any signal: %v", c.made)
			}
			if stopped {
				p.Stop()
			}
			if err := unix.Kill(p.PID, signal); err != nil {
				t.Fatal(err)
			}
			if signal == unix.SIGKILL {
				p.WaitGone()
			}
			if p.AssertUntouched(); len(c.made) == 0 {
				t.Errorf("%v went unnoticed (stopped: %v)", signal, stopped)
			}
		}
	}
}

func TestCrashesLeaveWhatRealOnesDo(t *testing.T) {
	w := New(t)
	for how, want := range map[Crash]int{EngineAndHost: 4, Engine: 3, EngineOfOldHost: 5, Host: 5} {
		u := w.StartUpdate(UpdateSpec{Provider: true, Esbuild: true})
		if got := len(u.CLI.Descendants()); got != 5 {
			t.Errorf("the CLI has %d descendants, want 5", got)
		}
		u.Crash(how)
		if got := len(u.Members()); got != want {
			t.Errorf("%s left %v, want %d processes", how, u.Members(), want)
		}
		u.AssertUntouched()
		connection, err := net.DialTimeout("tcp", u.Engine, time.Minute)
		if (err == nil) != (how == Host) {
			t.Errorf("dialling the engine after %s: %v", how, err)
		}
		if err == nil {
			_ = connection.Close()
		}
	}
}

func TestCleanUpEndsEverything(t *testing.T) {
	var started []*Process
	t.Run("world", func(t *testing.T) {
		w := New(t)
		started = w.StartUpdate(UpdateSpec{Provider: true}).Members()
		forker := w.StartOrphan(Spec{ForkOnTerm: &Spec{Argv: []string{"late"}}})
		forker.Signal(unix.SIGTERM)
		launched := w.Start(Spec{Argv: []string{"shim"}, Via: []string{"nohup"}, Streams: File})
		replaced := launched.Exec("node", "x.js")
		if replaced.PID != launched.PID {
			t.Errorf("exec changed the pid from %d to %d", launched.PID, replaced.PID)
		}
		started = append(started, forker.Forked(), replaced)
	})
	if i := slices.IndexFunc(started, (*Process).Alive); i >= 0 {
		t.Errorf("%v outlived its test", started[i])
	}
}
