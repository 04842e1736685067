package macos

import (
	"errors"
	"syscall"
	"testing"

	"github.com/reaperd/reaperd/pkg/scan/proc"
	"github.com/reaperd/reaperd/test/macos/simulated"
)

func TestWatchExitTellsHowAProcessEnded(t *testing.T) {
	k := simulated.Boot(simulated.Options{})
	s := must(New(k))
	for want, end := range map[proc.ExitStatus]func(*simulated.Process){
		{}:                        (*simulated.Process).Exit,
		{Code: 255}:               func(p *simulated.Process) { p.ExitWith(255) },
		{Signal: syscall.SIGKILL}: func(p *simulated.Process) { _ = k.Kill(p.PID, syscall.SIGKILL) },
	} {
		p := start(k.Launchd)
		watch := must(s.WatchExit(p.PID))
		if status, known := watch.Status(); known {
			t.Errorf("got %+v while it ran", status)
		}
		end(p)
		for range 2 {
			if status, known := watch.Status(); !known || status != want {
				t.Errorf("got %+v and %t, want %+v", status, known, want)
			}
		}
		watch.Close()
		if _, err := s.WatchExit(p.PID); !errors.Is(err, proc.ErrGone) {
			t.Errorf("a watch after the exit gave %v", err)
		}
	}
}

func TestWatchExitIsDeniedForAnotherUsersProcess(t *testing.T) {
	k := simulated.Boot(simulated.Options{UID: 501})
	if _, err := must(New(k)).WatchExit(k.Launchd.PID); !errors.Is(err, proc.ErrDenied) {
		t.Errorf("got %v", err)
	}
}
