package macos

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/scan/proc"
	"github.com/reaperd/reaperd/pkg/scan/xnu"
	"github.com/reaperd/reaperd/test/macos/simulated"
)

// The tests of this package give the reader a simulated kernel, often with answers that have been tampered with.
// test/macos has the reading of an ordinary Mac.

type spec = simulated.Spec

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func start(parent *simulated.Process, held ...*simulated.File) *simulated.Process {
	return parent.Spawn(spec{Args: []string{"node"}, Files: held})
}

// tampered edits each answer of proc_info to one call and flavor.
type tampered struct {
	xnu.Kernel
	call, flavor int
	edit         func(answer []byte, n int) (int, error)
}

func (k tampered) ProcInfo(call, pid, flavor, arg int, buffer []byte) (int, error) {
	n, err := k.Kernel.ProcInfo(call, pid, flavor, arg, buffer)
	if err != nil || call != k.call || flavor != k.flavor {
		return n, err
	}
	return k.edit(buffer, n)
}

func failing(err error) func([]byte, int) (int, error) {
	return func([]byte, int) (int, error) { return 0, err }
}

func overwriting(at int, with ...byte) func([]byte, int) (int, error) {
	return func(answer []byte, n int) (int, error) { copy(answer[at:], with); return n, nil }
}

func TestListsPastTheFirstBuffer(t *testing.T) {
	for _, count := range []int{0, 1023, 1024, 1100} {
		k := simulated.Boot(simulated.Options{})
		for range count {
			start(k.Self)
		}
		s := must(New(k))
		if children := must(s.Children(k.Self.PID)); len(children) != count {
			t.Errorf("got %d of %d children", len(children), count)
		}
		if listed, all := must(s.List()), must(s.PIDs()); len(listed) != count+2 || len(all) != count+2 || slices.Contains(listed, 0) {
			t.Errorf("got %d and %d processes with %d children", len(listed), len(all), count)
		}
	}
}

func TestRefusesListsOfTheWrongSize(t *testing.T) {
	for name, edit := range map[string]func([]byte, int) (int, error){
		"ragged":      func([]byte, int) (int, error) { return 7, nil },
		"always full": func(answer []byte, _ int) (int, error) { return len(answer), nil },
		"no memory":   failing(syscall.ENOMEM),
	} {
		if pids, err := must(New(tampered{simulated.Boot(simulated.Options{}), callListPIDs, 0, edit})).PIDs(); err == nil {
			t.Errorf("%s: got %d pids and no error", name, len(pids))
		}
	}
}

func TestBornFindsNewAndReusedPIDsInOrder(t *testing.T) {
	k := simulated.Boot(simulated.Options{})
	s := must(New(k))
	if _, ok := s.Born(); ok {
		t.Error("Born answered with nothing to compare with")
	}
	k.NextPID(99999)
	first := start(k.Launchd)
	wrapped := start(k.Launchd)
	if got := must(s.List()); !slices.Equal(got, []int{wrapped.PID, first.PID, k.Self.PID, 1}) {
		t.Errorf("List: got %v", got)
	}
	first.Exit()
	k.NextPID(first.PID)
	reused := start(k.Launchd)
	k.MoveWallClock(-24 * time.Hour)
	last := start(k.Launchd)
	if got, ok := s.Born(); !ok || !slices.Equal(got, []int{last.PID, reused.PID}) {
		t.Errorf("Born: got %v, %t", got, ok)
	}
	if got, ok := s.Born(); !ok || len(got) != 0 {
		t.Errorf("Born again: got %v, %t", got, ok)
	}
}

func TestADirectoryThatMayBeCutIsAnError(t *testing.T) {
	k := simulated.Boot(simulated.Options{})
	for _, directory := range []string{"tail", strings.Repeat("/tail", 160), strings.Repeat("/tail", 300)} {
		if got, err := must(New(k)).Directory(k.Self.Spawn(spec{Args: []string{"x"}, Directory: directory}).PID); err == nil {
			t.Errorf("got %q", got)
		}
	}
}

func TestAYearOfCPUDoesNotOverflow(t *testing.T) {
	const cpu = 365*24*time.Hour + 250*time.Millisecond
	for _, intel := range []bool{false, true} {
		k := simulated.Boot(simulated.Options{Intel: intel})
		k.Self.Work(cpu)
		if got := must(must(New(k)).Stat(k.Self.PID)).CPU; got != cpu {
			t.Errorf("on Intel (%t): got %v", intel, got)
		}
	}
}

func TestStatFailsOnlyForTheUnexpected(t *testing.T) {
	k := simulated.Boot(simulated.Options{})
	for _, test := range []struct {
		call, flavor int
		cause, want  error
	}{
		{callUsage, 1, syscall.EPERM, nil}, {callUsage, 1, syscall.ESRCH, nil}, {callUsage, 1, syscall.EINVAL, syscall.EINVAL},
		{callPIDInfo, 17, syscall.EPERM, nil}, {callPIDInfo, 17, syscall.ESRCH, proc.ErrGone},
		{callPIDInfo, 17, syscall.EINVAL, syscall.EINVAL},
	} {
		got, err := must(New(tampered{k, test.call, test.flavor, failing(test.cause)})).Stat(k.Self.PID)
		if !errors.Is(err, test.want) || got.Reparented {
			t.Errorf("%+v: got %+v, %v", test, got, err)
		}
	}
}

func TestArgsOfEveryLength(t *testing.T) {
	k := simulated.Boot(simulated.Options{})
	s := must(New(k))
	for _, length := range []int{1, 16 << 10, 900 << 10} {
		want := []string{"node", strings.Repeat("x", length), "last"}
		if got := must(s.Args(k.Self.Spawn(spec{Args: want}).PID)); !slices.Equal(got, want) {
			t.Errorf("an argument of %d bytes came back as %.20q", length, got)
		}
	}
}

// noArgs fails as the kernel does until a new process has its stack.
type noArgs struct{ xnu.Kernel }

func (k noArgs) Sysctl(name []int32, buffer []byte) (int, error) {
	if name[1] == 49 {
		return 0, syscall.EINVAL
	}
	return k.Kernel.Sysctl(name, buffer)
}

func TestOnlyAYoungProcessIsTakenToBeStarting(t *testing.T) {
	k := simulated.Boot(simulated.Options{})
	for pid, want := range map[int]error{k.Self.PID: proc.ErrStarting, 1: syscall.EINVAL} {
		if _, err := must(New(noArgs{k})).Args(pid); !errors.Is(err, want) {
			t.Errorf("pid %d: got %v, want %v", pid, err, want)
		}
	}
}

func TestExitsNoticesWhatWentBeforeTheWatch(t *testing.T) {
	k := simulated.Boot(simulated.Options{})
	s := must(New(k))
	for name, change := range map[string]func(*simulated.Process){
		"exited":     (*simulated.Process).Exit,
		"pid reused": func(p *simulated.Process) { p.Exit(); k.NextPID(p.PID); start(k.Launchd) },
	} {
		p := start(k.Launchd)
		ids := []proc.ID{must(s.Stat(p.PID)).ID}
		change(p)
		if ready := s.Exits(ids); len(ready) != 1 {
			t.Fatalf("%s: not reported", name)
		} else {
			<-ready
		}
		if len(s.Exits(ids)) != 0 {
			t.Fatalf("%s: reported twice", name)
		}
	}
}
