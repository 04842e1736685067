package linux

import (
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

func TestSocketFilesAgreeWithSockDiag(t *testing.T) {
	tcp := must(net.Listen("tcp4", "127.0.0.1:0"))
	defer tcp.Close()
	local := must(net.Listen("unix", filepath.Join(t.TempDir(), "s")))
	defer local.Close()
	sys := must(New())
	own := must(sys.Ends(os.Getpid()))
	for _, kind := range []tableKind{tcpListeners, tcpSockets, unixSockets} {
		ownListeners := func(table *socketTable) (ends []proc.End) {
			for _, socket := range table.all {
				if socket.Listening && slices.Contains(own, socket.End) {
					ends = append(ends, socket.End)
				}
			}
			return ends
		}
		diag, files := ownListeners(must(diagTable(kind))), ownListeners(must(sys.procTable(os.Getpid(), kind)))
		if len(diag) != 1 || !slices.Equal(diag, files) {
			t.Errorf("table %d: sock_diag has %v, the files have %v", kind, diag, files)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// startChild starts a process that ends with the test, or when the result is called.
func startChild(t *testing.T) (pid int, end func()) {
	t.Helper()
	cmd := exec.Command("cat")
	stdin := must(cmd.StdinPipe())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	end = func() { _, _ = stdin.Close(), cmd.Wait() }
	t.Cleanup(end)
	return cmd.Process.Pid, end
}

func TestChildrenWithoutTheKernelsList(t *testing.T) {
	pid, _ := startChild(t)
	sys := must(New())
	sys.listsChildren = false
	if children := must(sys.Children(os.Getpid())); !slices.Equal(children, []int{pid}) {
		t.Errorf("got %v", children)
	}
}

// systemOn reads a folder in place of /proc.
func systemOn(t *testing.T, files fstest.MapFS) *System {
	t.Helper()
	root := t.TempDir()
	if err := os.CopyFS(root, files); err != nil {
		t.Fatal(err)
	}
	dir := must(os.Open(root))
	t.Cleanup(func() { _ = dir.Close() })
	sys := &System{root: int(dir.Fd())}
	sys.Begin()
	return sys
}

// hang replaces a file with one whose reads block. The result waits for a read, and returns the way to answer it.
func hang(t *testing.T, sys *System, path string) (awaitRead func() *os.File) {
	t.Helper()
	if err := errors.Join(unix.Unlinkat(sys.root, path, 0), unix.Mkfifoat(sys.root, path, 0o600)); err != nil {
		t.Fatal(err)
	}
	return func() *os.File { return os.NewFile(uintptr(must(sys.open(path, unix.O_WRONLY))), path) }
}

func TestAnAbandonedReadOfChildrenDoesNotReachALaterScan(t *testing.T) {
	pid, _ := startChild(t)
	sys := systemOn(t, fstest.MapFS{"7/stat": {}})
	awaitRead, done := hang(t, sys, "7/stat"), make(chan struct{})
	go func() {
		defer close(done)
		_, _ = sys.Children(os.Getpid())
	}()
	answer := awaitRead()

	dir := "/proc/self/fd/" + strconv.Itoa(sys.root)
	child := fstest.MapFS{procPath(pid, "stat"): {Data: must(os.ReadFile("/proc/" + procPath(pid, "stat")))}}
	if err := errors.Join(os.RemoveAll(dir+"/7"), os.CopyFS(dir, child)); err != nil {
		t.Fatal(err)
	}
	sys.Begin()
	must(answer.Write(must(os.ReadFile("/proc/self/stat"))))
	_ = answer.Close()
	<-done
	if children := must(sys.Children(os.Getpid())); !slices.Equal(children, []int{pid}) {
		t.Errorf("got %v", children)
	}
}

// The kernel finds its place in a list of children by counting, so it skips one for each that was collected meanwhile.
func TestNoChildIsSkippedWhileOthersAreCollected(t *testing.T) {
	const each = 700       // pids that fill more than one page
	runtime.LockOSThread() // each thread has its own list
	defer runtime.UnlockOSThread()
	var brief, lasting []int
	start := func() int { return must(syscall.ForkExec(must(exec.LookPath("true")), []string{"true"}, nil)) } // a zombie will do
	collect := func(pids []int) {
		for _, pid := range pids {
			_, _ = syscall.Wait4(pid, nil, 0, nil)
		}
	}
	for range each {
		brief, lasting = append(brief, start()), append(lasting, start())
	}
	defer collect(lasting)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for some := range slices.Chunk(brief, 5) {
			collect(some)
			_, _ = must(New()).PIDs() // spreads the work over many reads
		}
	}()
	defer func() { <-done }()
	for sys := must(New()); ; sys.Begin() {
		children := must(sys.Children(os.Getpid()))
		if at := slices.IndexFunc(lasting, func(pid int) bool { return !slices.Contains(children, pid) }); at >= 0 {
			t.Fatalf("%d is missing", lasting[at])
		}
		select {
		case <-done:
			return
		default:
		}
	}
}

func TestAHiddenChildIsKeptWhileOthersAreCollected(t *testing.T) {
	const collected = "4194305 " // past the largest pid
	hidden, _ := startChild(t)
	self := os.Getpid()
	sys := systemOn(t, fstest.MapFS{procPath(self, "task/"+procPath(self, "children")): {Data: []byte(collected + strconv.Itoa(hidden))}})
	sys.listsChildren = true
	if children := must(sys.Children(self)); !slices.Contains(children, hidden) {
		t.Errorf("got %v", children)
	}
}

func TestExitsDoesNotWaitForARead(t *testing.T) {
	pid, end := startChild(t)
	sys := systemOn(t, fstest.MapFS{procPath(pid, "stat"): {}})
	awaitRead := hang(t, sys, procPath(pid, "stat"))
	exits := sys.Exits([]proc.ID{{PID: pid}})
	defer sys.Exits(nil)
	defer awaitRead().Close()
	end()
	<-exits
}

func TestAProcessInTheMiddleOfAnExecIsInDoubt(t *testing.T) {
	pid, _ := startChild(t)
	sys := systemOn(t, fstest.MapFS{
		procPath(pid, "cmdline"): {},
		procPath(pid, "environ"): {},
		procPath(pid, "stat"):    {Data: must(os.ReadFile("/proc/" + procPath(pid, "stat")))},
	})
	if _, err := sys.Args(pid); !errors.Is(err, proc.ErrStarting) {
		t.Errorf("its arguments: %v", err)
	}
	// An environment that is withheld, or gone, would count as one without an opt-out.
	if _, err := sys.Env(pid, []string{"HOME"}); !errors.Is(err, proc.ErrStarting) {
		t.Errorf("its environment: %v", err)
	}
}

// An ordinary symbolic link has mode 0777, as gVisor's descriptor links do.
func TestAPipeOfUnknownDirectionIsADoubt(t *testing.T) {
	sys := systemOn(t, fstest.MapFS{"7/fd/1": {Mode: os.ModeSymlink, Data: []byte("pipe:[42]")}})
	if stream, err := sys.Stream(7, 1); err == nil || errors.Is(err, proc.ErrGone) {
		t.Errorf("got %+v, %v", stream, err)
	}
	if ends, err := sys.Ends(7); err == nil {
		t.Errorf("got %v", ends)
	}
}

func TestExitsReportsEachExitOnce(t *testing.T) {
	sys := must(New())
	pid, end := startChild(t)
	self, child := must(sys.Stat(os.Getpid())).ID, must(sys.Stat(pid)).ID
	exits := sys.Exits([]proc.ID{self, child})
	if len(exits) > 0 {
		t.Fatal("ready while all run")
	}
	end()
	<-exits
	if sys.Exits([]proc.ID{self, child}) != exits || len(exits) > 0 {
		t.Error("another channel, or the same exit again")
	}
	<-sys.Exits([]proc.ID{{PID: self.PID, Start: self.Start + 1}}) // its pid now names another
	if sys.Exits(nil); len(sys.exits.watched) > 0 {
		t.Errorf("still watching %v", sys.exits.watched)
	}
}

func TestAThreadIsNoProcess(t *testing.T) {
	sys := must(New())
	threads := slices.DeleteFunc(must(sys.readNumbers("self/task")), func(tid int) bool { return tid == os.Getpid() })
	if row, err := sys.Stat(threads[0]); err == nil {
		t.Errorf("got %+v", row)
	}
}

func TestAWrappedPIDCounterForcesAFullPass(t *testing.T) {
	sys := must(New())
	sys.lastPID.Store(1 << 30)
	if _, complete := sys.Born(); complete {
		t.Error("a counter that went down was trusted")
	}
}

const endFirstThread = "REAPERD_TEST_END_FIRST_THREAD"

func init() { // which runs on the first thread
	if os.Getenv(endFirstThread) != "" {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(0)
		}()
		_, _, _ = syscall.Syscall(syscall.SYS_EXIT, 0, 0, 0)
	}
}

func TestAProcessWhoseFirstThreadHasExitedStillHoldsItsFiles(t *testing.T) {
	listener := must(net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer listener.Close()
	cmd := exec.Command(must(os.Executable()))
	cmd.ExtraFiles = []*os.File{must(listener.File())}
	defer cmd.ExtraFiles[0].Close()
	cmd.Env = append(os.Environ(), endFirstThread+"=1")
	stdin := must(cmd.StdinPipe())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = stdin.Close(), cmd.Wait() }()
	sys := must(New())
	for deadline := time.Now().Add(time.Minute); !must(sys.readStat(cmd.Process.Pid)).zombieLeader; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("its first thread did not exit")
		}
	}
	ends, err := sys.Ends(cmd.Process.Pid)
	if errors.Is(err, proc.ErrDenied) {
		t.Skip("Linux hands the first thread's files over to root")
	}
	sockets, holdsNull := must(sys.Sockets(cmd.Process.Pid)), must(sys.HoldsFile(cmd.Process.Pid, os.DevNull))
	if len(sockets) != 1 || !slices.Contains(ends, sockets[0].End) || !holdsNull {
		t.Errorf("got the ends %v (%v) and the sockets %v; holds %s: %v", ends, err, sockets, os.DevNull, holdsNull)
	}
}
