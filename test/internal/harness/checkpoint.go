package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// CheckpointSecret is in every checkpoint that the harness writes, and must be in no output.
const CheckpointSecret = "hunter2-in-the-state"

// FileBackend is a folder that holds the state of the project "shop".
type FileBackend struct {
	Dir   string
	world *World
}

// NewFileBackend makes a backend in which the stack "dev" has no operation pending.
func (w *World) NewFileBackend(dir string) FileBackend {
	w.t.Helper()
	b := FileBackend{dir, w}
	b.SetPending(0)
	return b
}

// Env names the backend to a CLI.
func (b FileBackend) Env() string { return "PULUMI_BACKEND_URL=file://" + b.Dir }

// Checkpoint is the path of the state of shop/dev.
func (b FileBackend) Checkpoint() string { return filepath.Join(b.Dir, ".pulumi/stacks/shop/dev.json") }

// SetPending rewrites the checkpoint with that many creates under way.
func (b FileBackend) SetPending(count int) {
	b.world.t.Helper()
	resource := fmt.Sprintf(`{"urn":"urn:pulumi:dev::shop::test:index:Thing::one","inputs":{"password":%q}}`, CheckpointSecret)
	existing := strings.Replace(resource, "::one", "::earlier", 1)
	pending := strings.Repeat(`,{"resource":`+resource+`,"type":"creating"}`, count)
	b.write(b.Checkpoint(), fmt.Sprintf(`{"version":3,"checkpoint":{"stack":"organization/shop/dev","latest":{"resources":[%s],"pending_operations":[%s]}}}`,
		existing, strings.TrimPrefix(pending, ",")))
}

// LockFor locks shop/dev in the CLI's name, as of the moment that it started, and returns the file. See [Process.Lock].
func (b FileBackend) LockFor(cli *Process) string {
	b.world.t.Helper()
	host, err := os.Hostname()
	b.world.check(err)
	path := filepath.Join(b.Dir, ".pulumi/locks/organization/shop/dev/1.json")
	b.write(path, fmt.Sprintf(`{"pid":%d,"username":"test","hostname":%q,"timestamp":%q}`, cli.PID, host, cli.seenAt.Format(time.RFC3339Nano)))
	b.world.LeaveLog("organization/shop/dev", cli.seenAt)
	// Unlike a preview, an update writes the state once its providers have started.
	b.world.check(os.Chtimes(b.Checkpoint(), time.Time{}, time.Now()))
	cli.Lock(path)
	return path
}

// LeaveLog writes the log that a CLI names after its stack just before it takes the lock.
func (w *World) LeaveLog(fullName string, named time.Time) {
	w.t.Helper()
	logs := filepath.Join(w.Home, ".pulumi/logs")
	w.makeDir(logs)
	name := strings.ReplaceAll(fullName, "/", "+") + "-" + named.Format("20060102T150405") + ".log"
	w.check(writeFile(filepath.Join(logs, name), nil, 0o644))
}

func (b FileBackend) write(path, content string) {
	b.world.t.Helper()
	b.world.makeDir(filepath.Dir(path))
	b.world.check(writeFile(path, []byte(content), 0o644))
}
