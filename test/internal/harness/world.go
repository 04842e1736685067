package harness

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/internal/state"
)

// Patience is how long a wait lasts by default. It only bounds a failure, so it is generous.
const Patience = 60 * time.Second

// T is the part of testing.TB that the harness needs.
type T interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// World is one test's folders, configuration and processes.
type World struct {
	// Dir is where stand-ins work. The configuration limits reaperd to it.
	Dir        string
	Home       string
	StateDir   string
	ConfigFile string
	// RuntimeDir stands in for /run/reaperd, so that no test meets the host's own daemon.
	RuntimeDir string
	// Address is the daemon's HTTP address.
	Address string
	// Patience bounds each wait.
	Patience time.Duration

	t       T
	control string

	mutex     sync.Mutex
	processes []*Process
	files     []*os.File
}

// New makes a World that ends with the test.
func New(t T) *World {
	t.Helper()
	if Root() == "" {
		t.Fatalf("TestMain must call harness.Main")
	}
	dependOnSources()
	base, err := os.MkdirTemp(Root(), "")
	w := &World{
		Dir:        filepath.Join(base, "work"),
		Home:       filepath.Join(base, "home"),
		StateDir:   filepath.Join(base, "home", "state"),
		RuntimeDir: filepath.Join(base, "run"),
		ConfigFile: filepath.Join(base, "config.yaml"),
		Address:    UnusedAddress(),
		Patience:   Patience,
		t:          t,
		control:    filepath.Join(base, "control"),
	}
	w.check(err)
	t.Cleanup(func() {
		w.end()
		_ = os.RemoveAll(base)
	})
	for _, dir := range []string{base, w.Dir, w.Home, w.control} {
		w.makeDir(dir)
	}
	w.Configure()
	return w
}

// Environ is the whole environment of what the test starts. Nothing of the user's own reaches it but PATH.
func (w *World) Environ() []string {
	return []string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + w.Home,
		"XDG_CONFIG_HOME=" + filepath.Join(w.Home, ".config"),
		"XDG_STATE_HOME=" + filepath.Join(w.Home, ".local", "state"),
		// The Pulumi CLI ignores $HOME, and would go by the user's passwd entry.
		"PULUMI_HOME=" + filepath.Join(w.Home, ".pulumi"),
		"REAPERD_CONFIG=" + w.ConfigFile,
		state.RuntimeDirVariable + "=" + w.RuntimeDir,
	}
}

// Path joins the elements to Dir.
func (w *World) Path(elements ...string) string {
	return filepath.Join(append([]string{w.Dir}, elements...)...)
}

// Eventually polls until the condition holds. The description completes "timed out waiting for …".
func (w *World) Eventually(description string, condition func() bool) {
	w.t.Helper()
	deadline := time.Now().Add(w.Patience)
	for pause := time.Millisecond; !condition(); pause = min(pause*3/2, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			w.t.Fatalf("timed out waiting for %s", description)
		}
		time.Sleep(pause)
	}
}

// Track follows a real program that the test started, directly or not, and ends it with the test.
func (w *World) Track(pid int, name string) *Process {
	p := &Process{world: w, name: name, seenAt: time.Now()}
	w.track(p, pid)
	return p
}

func (w *World) track(p *Process, pid int) {
	p.PID, p.start = pid, -1
	if r, ok := lookUp(pid); ok {
		p.start = r.start
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.processes = append(w.processes, p)
}

func (w *World) keep(files ...*os.File) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.files = append(w.files, files...)
}

// below returns the descendants of those of the processes that are alive, parents first.
func (w *World) below(tops []*Process) []int {
	pids, err := allPIDs()
	w.check(err)
	children := map[int][]int{}
	for _, pid := range pids {
		if r, ok := lookUp(pid); ok {
			children[r.ppid] = append(children[r.ppid], pid)
		}
	}
	var found []int
	take := func(pid int) {
		found = append(found, children[pid]...)
		delete(children, pid)
	}
	for _, top := range tops {
		if top.Alive() {
			take(top.PID)
		}
	}
	for i := 0; i < len(found); i++ {
		take(found[i])
	}
	return found
}

func (w *World) end() {
	for _, pid := range w.below(w.processes) {
		w.Track(pid, "a descendant")
	}
	for _, p := range slices.Backward(w.processes) {
		p.Signal(unix.SIGKILL)
	}
	for _, file := range w.files {
		_ = file.Close()
	}
	for _, p := range w.processes {
		p.WaitGone()
	}
}

func (w *World) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("%v", err)
	}
}

func (w *World) makeDir(dir string) {
	w.t.Helper()
	w.check(os.MkdirAll(dir, 0o755))
	w.check(os.Chmod(dir, 0o755))
}

// sharedMode is the mode of a stand-in's files. Only root's stand-ins can be other users.
func (w *World) sharedMode() fs.FileMode {
	if os.Geteuid() == 0 {
		return 0o666
	}
	return 0o600
}

// lines returns the finished lines of a file.
func (w *World) lines(path string) []string {
	content, err := os.ReadFile(path)
	w.check(err)
	lines := strings.Split(string(content), "\n")
	return lines[:len(lines)-1]
}

var (
	firstPort = rand.Uint32N(10000)
	portsUsed atomic.Uint32
)

// UnusedAddress returns a loopback address on which nothing listens. It is below the ports that the kernel gives out,
// so that no other test gets it by chance.
func UnusedAddress() string {
	for {
		address := fmt.Sprintf("127.0.0.1:%d", 20000+(firstPort+portsUsed.Add(1))%10000)
		// A trial listener could live on in a child that another test is just forking.
		connection, err := net.DialTimeout("tcp", address, time.Second)
		if err != nil {
			return address
		}
		_ = connection.Close()
	}
}
