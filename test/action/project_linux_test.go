package action

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

// newWorld returns a world whose folder "bin" has reaperd and the stand-in CLI.
func newWorld(t *testing.T) *h.World {
	w := h.New(t)
	must(t, os.MkdirAll(w.Path("bin"), 0o755))
	must(t, os.Symlink(h.Binary(), w.Path("bin", "reaperd")))
	must(t, os.Symlink(filepath.Join(h.Root(), "stand-in"), w.Path("bin", "pulumi")))
	return w
}

// project is a folder with the project "shop", which is also its backend.
type project struct {
	t       *testing.T
	w       *h.World
	dir     string
	backend h.FileBackend
}

func newProject(t *testing.T, w *h.World, folder string) project {
	p := project{t: t, w: w, dir: w.Path(folder), backend: w.NewFileBackend(w.Path(folder))}
	writeFile(t, p.path("Pulumi.yaml"), "name: shop\nruntime: nodejs\nbackend:\n  url: file://.\n")
	return p
}

func (p project) path(name string) string { return filepath.Join(p.dir, name) }

// deploy is a running stand-in.
type deploy struct{ cli, program, provider *h.Process }

func (p project) awaitStart() deploy {
	p.w.Eventually("the deploy to start", func() bool { return strings.HasSuffix(readFile(p.path(pidsFile)), "\n") })
	var members []*h.Process
	for field := range strings.FieldsSeq(readFile(p.path(pidsFile))) {
		pid, err := strconv.Atoi(field)
		must(p.t, err)
		members = append(members, p.w.Track(pid, "a member of the deploy"))
	}
	return deploy{cli: members[0], program: members[1], provider: members[2]}
}

func (p project) awaitDeploy() deploy {
	started := p.awaitStart()
	// A real deploy takes longer to get this far than the watcher takes to see it.
	p.w.Eventually("the watcher to record the deploy", func() bool { return p.recordOf(started.cli) != "" })
	return started
}

// recordOf returns the stored recovery record of the CLI's deploy, or "" if there is none.
func (p project) recordOf(cli *h.Process) string {
	files, _ := filepath.Glob(filepath.Join(p.w.StateDir, "recovery", "*"))
	for _, file := range files {
		record := readFile(file)
		if strings.Contains(record, `"engine_pid":`+cli.Arg()+",") {
			return record
		}
	}
	return ""
}

func (p project) letFinish() { writeFile(p.t, p.path(finishFile), "") }

func (p project) assertLocked(want bool) {
	p.t.Helper()
	if isLocked := readFile(p.path(lockFile)) != ""; isLocked != want {
		p.t.Errorf("whether the stack in %q is locked: %v, want %v", p.dir, isLocked, want)
	}
}

func (p project) assertSignals(want string) {
	p.t.Helper()
	if got := strings.TrimSpace(readFile(p.path(signalsFile))); got != want {
		p.t.Errorf("the CLI in %q got the signals %q, want %q", p.dir, got, want)
	}
}

func assertAlive(t *testing.T, want bool, processes ...*h.Process) {
	t.Helper()
	for _, p := range processes {
		if p.Alive() != want {
			t.Errorf("whether %v is alive: %v, want %v", p, !want, want)
		}
	}
}
