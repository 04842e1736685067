package scan

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// lastingShell is startShell, once the shell has printed a line and so has done all that comes before it.
func lastingShell(t *testing.T, adjust func(*exec.Cmd), script string, args ...string) (pid int, step func()) {
	t.Helper()
	var stdout io.Reader
	cmd, stdin := startShell(t, func(cmd *exec.Cmd) {
		if stdout = must(cmd.StdoutPipe()); adjust != nil {
			adjust(cmd)
		}
	}, script, args...)
	awaitLine := func() { must(stdout.Read(make([]byte, 1))) }
	awaitLine()
	return cmd.Process.Pid, func() {
		must(io.WriteString(stdin, "\n"))
		awaitLine()
	}
}

func TestRefreshFindsWhatIsNewAndUsesNothingRemembered(t *testing.T) {
	mark := t.TempDir()
	scanner := newTestScanner(t, func(args []string) bool { return slices.Contains(args, mark) })
	first, _ := lastingShell(t, nil, "echo; read", mark)
	truth := must(must(scanner.Scan()).Process(first))
	remembered := scanner.entries[first]
	remembered.args, remembered.process.PPID = []string{"stale"}, 1
	remembered.envs = []environment{{[]string{"UNSET"}, map[string]string{"UNSET": "stale"}}}
	remembered.facts = &facts{traced: kept[bool]{value: true, lifetime: keptUntilItRuns}}
	scanner.userNames[truth.UID] = userName{name: "stale"}
	second, _ := lastingShell(t, nil, "echo; read", mark)

	snapshot := must(scanner.Refresh())
	if !slices.Contains(snapshot.Watched(), second) || len(snapshot.entries) > 0 {
		t.Errorf("watching %v, with %d rows read unasked", snapshot.Watched(), len(snapshot.entries))
	}
	env, _ := snapshot.Env(first, []string{"UNSET"})
	user, _ := snapshot.UserName(truth.UID)
	if must(snapshot.Process(first)).PPID != truth.PPID || !slices.Contains(must(snapshot.Args(first)), mark) ||
		must(snapshot.Traced(first)) || len(env) > 0 || user == "stale" {
		t.Error("a remembered fact was used")
	}
	if scanner.entries[first] != remembered {
		t.Error("what Scan remembers was thrown away")
	}
}

func TestScanShowsAnExitAndAnAdoptionAtOnce(t *testing.T) {
	mark := t.TempDir()
	scanner := newTestScanner(t, func(args []string) bool { return slices.Contains(args, mark) })
	// The child sleeps throughout, so only its parent's exit can tell that its row is out of date.
	hold, release, _ := os.Pipe()
	defer release.Close()
	parent, _ := lastingShell(t, func(cmd *exec.Cmd) { cmd.ExtraFiles = []*os.File{hold} },
		`(echo; read <&3) & read`, mark)
	_ = hold.Close()
	var child proc.Process
	for range 3 {
		snapshot := must(scanner.Scan())
		child = must(snapshot.Process(must(snapshot.Children(parent))[0]))
	}
	id := must(must(scanner.Refresh()).Process(parent)).ID
	if err := syscall.Kill(parent, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	waitUntil(t, "the parent to exit", func() bool {
		_, err := scanner.State(id)
		return errors.Is(err, proc.ErrGone)
	})
	waitUntil(t, "its last moment on a core to be counted", func() bool {
		ran, _ := scanner.runTime(parent)
		return !ran.unchangedSince(scanner.entries[parent].ran)
	})
	snapshot := must(scanner.Scan())
	if must(snapshot.Process(child.PID)).PPID == parent || must(snapshot.Process(parent)).State != proc.Zombie {
		t.Error("the rows are those from before the exit")
	}
}

func TestRefreshFindsAHolderThatWasNoneBefore(t *testing.T) {
	if _, err := os.Stat("/proc/self/fd"); err != nil {
		t.Skip("the test opens a pipe through /proc")
	}
	reader, writer, _ := os.Pipe()
	defer reader.Close()
	defer writer.Close()
	stranger, step := lastingShell(t, nil, `echo; read; exec 7>/proc/$PPID/fd/$0; echo; read`, fmt.Sprint(writer.Fd()))
	scanner := newTestScanner(t, nil)
	snapshot := must(scanner.Scan())
	end := must(snapshot.Stream(os.Getpid(), int(writer.Fd()))).End
	if holders := holdersOf(t, snapshot, end); slices.Contains(holders, stranger) {
		t.Fatalf("held by %v", holders)
	}
	step()
	waitUntil(t, "its time on a core to be counted", func() bool {
		ran, _ := scanner.runTime(stranger)
		return !ran.unchangedSince(scanner.held[stranger].ran)
	})
	for _, look := range []func() (*Snapshot, error){scanner.Refresh, scanner.Scan} {
		if holders := holdersOf(t, must(look()), end); !slices.Contains(holders, stranger) {
			t.Errorf("held by %v, without %d", holders, stranger)
		}
	}
}

func TestGroupFollowsBirthsAndExits(t *testing.T) {
	scanner := newTestScanner(t, nil)
	leader, step := lastingShell(t, func(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} },
		"echo; read; (echo; read); echo; read")
	for i, want := range []int{1, 2, 1} {
		if i > 0 {
			step()
		}
		if members := must(must(scanner.Refresh()).Group(leader)); len(members) != want {
			t.Errorf("step %d: got %v", i, members)
		}
	}
}

func TestImageChangesAtExec(t *testing.T) {
	pid, step := lastingShell(t, nil, `echo; read; trap "" HUP; exec bash -c "echo; read"`)
	scanner := newTestScanner(t, nil)
	before := must(must(scanner.Scan()).Process(pid))
	step()
	if after := must(must(scanner.Refresh()).Process(pid)); after.Image == before.Image || !after.IgnoresHangup {
		t.Errorf("from %+v to %+v", before, after)
	}
}

// awaitRest waits until the process's clock stands still, as it does once the process sleeps.
func awaitRest(t *testing.T, scanner *Scanner, pid int) {
	t.Helper()
	var before runTime
	waitUntil(t, "it to sleep", func() (same bool) {
		ran, _ := scanner.runTime(pid)
		same, before = ran == before, ran
		return same
	})
}

type failingStat struct{ proc.System }

func (failingStat) Stat(int) (proc.Process, error) { return proc.Process{}, syscall.EMFILE }

func TestScanFindsAChildThatItDidNotSeeBorn(t *testing.T) {
	for name, miss := range map[string]func(*Scanner){
		"just before a listing": func(scanner *Scanner) { scanner.scansSinceListing = listEveryScans },
		"while no row could be read": func(scanner *Scanner) {
			system := scanner.system()
			proc.Install(scanner, failingStat{system})
			must(scanner.Refresh())
			must(scanner.Refresh())
			proc.Install(scanner, system)
		},
	} {
		t.Run(name, func(t *testing.T) {
			parent, step := lastingShell(t, nil, "echo; read; (echo; read); exit")
			scanner := newTestScanner(t, nil)
			awaitRest(t, scanner, parent)
			must(must(scanner.Scan()).Children(parent))
			scanner.entries[parent].process.Age = time.Hour // nothing is remembered of a young one
			step()
			awaitRest(t, scanner, parent)
			miss(scanner)
			if children := must(must(scanner.Scan()).Children(parent)); len(children) != 1 {
				t.Errorf("got the children %v", children)
			}
		})
	}
}

// Whether a newcomer is an orphan's child depends on who else is in its group.
func TestRefreshFindsEveryMemberOfAGroupThatHasGrown(t *testing.T) {
	leader, _ := lastingShell(t, func(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }, "echo; read")
	scanner := newTestScanner(t, nil)
	must(scanner.Scan())
	must(must(scanner.Refresh()).Group(leader))
	stranger, step := lastingShell(t, func(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: leader} },
		"echo; read; (echo; read); exit")
	scanner.system().Born() // as when the pid counter goes all the way round
	step()
	must(must(scanner.Scan()).Group(leader))
	if members := must(must(scanner.Refresh()).Group(leader)); len(members) != 3 {
		t.Errorf("got %v, where %d leads and %d has forked", members, leader, stranger)
	}
}

func TestEarlyScansFindNewProcessesAndBringNoListingForward(t *testing.T) {
	mark := t.TempDir()
	scanner := newTestScanner(t, func(args []string) bool { return slices.Contains(args, mark) })
	must(scanner.Scan())
	pid, _ := lastingShell(t, nil, "echo; read", mark)
	waitUntil(t, "an early scan to find it", func() bool { return slices.Contains(must(scanner.ScanEarly()).Watched(), pid) })
	for range listEveryScans {
		must(scanner.ScanEarly())
	}
	if scanner.listingIsDue() {
		t.Error("early scans have made a listing due")
	}
}
