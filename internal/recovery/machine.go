package recovery

import (
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// machine reads this machine's processes, and implements [tool.Processes]. It keeps one scanner for all calls, because
// a scanner remembers a read that is stuck in the kernel and does not start it again.
type machine struct {
	mu      sync.Mutex
	scanner *scan.Scanner
	// err says why there is no scanner.
	err error
}

func newMachine() *machine {
	scanner, err := scan.New()
	if err == nil {
		scanner.Watch(func(args []string, _ string) bool { return isDriver(args) })
	}
	return &machine{scanner: scanner, err: err}
}

func isDriver(args []string) bool { return len(args) > 0 && rules.IsDriver(filepath.Base(args[0])) }

// ask calls the function with the scanner, while it holds the lock.
func ask[Answer any](m *machine, question func(*scan.Scanner) (Answer, error)) (Answer, error) {
	if m.err != nil {
		var none Answer
		return none, m.err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return question(m.scanner)
}

// Process implements [tool.Processes].
func (m *machine) Process(pid int) (proc.Process, error) {
	return ask(m, func(scanner *scan.Scanner) (proc.Process, error) { return scanner.Read(pid) })
}

// Drivers implements [tool.Processes].
func (m *machine) Drivers() ([]tool.Driver, error) {
	return ask(m, func(scanner *scan.Scanner) ([]tool.Driver, error) {
		snapshot, err := scanner.Rescan()
		if err != nil {
			return nil, err
		}
		var drivers []tool.Driver
		for _, pid := range snapshot.Watched() {
			process, err := snapshot.Process(pid)
			args, argsErr := snapshot.Args(pid)
			directory, _ := snapshot.Directory(pid) // Without it, the driver could be any app's.
			if err == nil && argsErr == nil && isDriver(args) {
				drivers = append(drivers, tool.Driver{Process: process, Args: args, Directory: directory})
			}
		}
		return drivers, nil
	})
}

func (m *machine) isAlive(run *report.Run) bool {
	engine, err := m.Process(run.EnginePID)
	return err == nil && engine.Start == run.EngineStart && engine.State != proc.Zombie
}

// selfView returns the pid and host name that the process sees for itself, or zero if they cannot be read.
func (m *machine) selfView(pid int) scan.SelfView {
	view, _ := ask(m, func(scanner *scan.Scanner) (scan.SelfView, error) { return scanner.SelfView(pid) })
	return view
}

// vantage says which host, boot and PID namespace this reaperd runs in. A field that cannot be read is left empty.
func (m *machine) vantage() Vantage {
	var vantage Vantage
	vantage.Machine, _ = os.Hostname()
	if boot, err := ask(m, (*scan.Scanner).BootID); err == nil {
		vantage.Boot = boot
		vantage.Scope = state.Scope(boot)
	}
	return vantage
}

// noteSelfViews records the pid and host name that each new run's engine sees for itself. In a container they differ
// from those that reaperd sees, and they are what the engine writes in its lock. If no engine was seen, the run's first
// plugin is read instead.
func (m *machine) noteSelfViews(l *ledger) {
	for _, r := range l.records {
		switch {
		case !r.listed || r.Self.PID != 0:
		case r.isRunning():
			l.change(r, func() { r.Self = m.selfView(r.Run.EnginePID) })
		case r.Run.EnginePID == 0 && r.FirstPlugin != 0:
			l.change(r, func() { r.Self = m.selfView(r.FirstPlugin) })
		}
	}
}

const (
	// maxExitWatches bounds the descriptors that the watches hold, over all users.
	maxExitWatches = 256
	// exitPatience is how long an engine's parent gets to collect it. Until then Linux does not tell how it ended.
	exitPatience = time.Minute
)

// exitWatches holds a watch on each engine, which tells its exit code or the signal that killed it. The entry is nil
// for an engine that cannot be watched.
type exitWatches map[*Record]proc.ExitWatch

// follow starts a watch on each new engine, and notes the exit of those that have gone.
func (w exitWatches) follow(m *machine, l *ledger) {
	for _, r := range l.records {
		watch, known := w[r]
		switch {
		case !known && r.isRunning() && r.listed && len(w) < maxExitWatches:
			engine := proc.ID{PID: r.Run.EnginePID, Start: r.Run.EngineStart}
			w[r], _ = ask(m, func(scanner *scan.Scanner) (proc.ExitWatch, error) { return scanner.WatchExit(engine) })
		case watch == nil || r.isRunning():
		default:
			if status, hasExited := watch.Status(); hasExited {
				l.change(r, func() { r.Exit = tool.Exit{Known: true, Signal: int(status.Signal), Code: status.Code} })
				l.noteOvertaking(r)
			}
		}
	}
}

// release closes each watch that has given its exit status or has waited for exitPatience. If all is set, it closes
// every watch.
func (w exitWatches) release(now time.Time, all bool) {
	for r, watch := range w {
		if all || r.Exit.Known || (!r.isRunning() && now.Sub(r.Run.Ended) > exitPatience) {
			if watch != nil {
				watch.Close()
			}
			delete(w, r)
		}
	}
}
