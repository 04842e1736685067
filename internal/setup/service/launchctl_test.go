package service

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"howett.net/plist"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
)

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "launchctl" {
		stand := standIn(filepath.Dir(os.Args[0]))
		world := stand.load()
		code := world.launchctl(os.Args[1:])
		stand.save(world)
		os.Exit(code)
	}
	os.Exit(m.Run())
}

// standIn is the folder of a stand-in launchctl. It follows the documented behaviour of the real one, and runs nothing:
// a job's fate is in the name of its program.
type standIn string

type launchdWorld struct {
	Label    string // of the job, if it is not reaperd's own
	NoLogin  bool
	Disabled bool
	Job      *job
	PID      int
	// Leaving counts the looks for which a job outlasts its bootout.
	Leaving int
}

func (s standIn) load() (world launchdWorld) {
	if text, err := os.ReadFile(filepath.Join(string(s), "world.json")); err == nil {
		if err := json.Unmarshal(text, &world); err != nil {
			panic(err)
		}
	}
	return world
}

func (s standIn) save(world launchdWorld) {
	text, _ := json.Marshal(world)
	if err := os.WriteFile(filepath.Join(string(s), "world.json"), text, 0o600); err != nil {
		panic(err)
	}
}

func (w *launchdWorld) fate() string { return filepath.Base(w.Job.ProgramArguments[0]) }

func (w *launchdWorld) launchctl(args []string) int {
	const domain = "gui/501"
	target := domain + "/" + cmp.Or(w.Label, launchdLabel)
	fail := func(code int, message string) int {
		fmt.Fprintln(os.Stderr, message)
		return code
	}
	switch command := args[0] + " " + args[1]; {
	case w.NoLogin:
		return fail(112, "Could not find domain for user gui: 501")
	case command == "print-disabled "+domain:
		fmt.Printf("disabled services = {\n\t\"com.example\" => disabled\n\t%q => %s\n}\n",
			launchdLabel, map[bool]string{true: "disabled", false: "enabled"}[w.Disabled])
	case command == "enable "+target || command == "disable "+target:
		w.Disabled = args[0] == "disable"
	case command == "bootstrap "+domain:
		if err := w.bootstrap(args[2]); err != nil {
			return fail(5, "Bootstrap failed: 5: Input/output error: "+err.Error())
		}
	case args[1] == target && w.Job == nil:
		return fail(113, "Could not find service in domain")
	case command == "bootout "+target:
		w.Leaving = 2
		return fail(36, "Boot-out failed: 36: Operation now in progress")
	case command == "print "+target:
		w.print()
	default:
		return fail(64, "Unrecognized: "+command)
	}
	return 0
}

func (w *launchdWorld) bootstrap(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if w.Job != nil || w.Disabled || info.Mode()&0o022 != 0 {
		return fmt.Errorf("loaded %v, disabled %v, mode %v", w.Job != nil, w.Disabled, info.Mode())
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	w.Job = &job{}
	if _, err := plist.Unmarshal(text, w.Job); err != nil {
		return err
	}
	w.PID += 100
	if w.fate() == "crashing" {
		return os.WriteFile(w.Job.StandardErrorPath, []byte("reaperd: the cause\n"), 0o600)
	}
	return nil
}

func (w *launchdWorld) print() {
	status := fmt.Sprintf("state = running\n\tpid = %d\n\tlast exit code = (never exited)", w.PID)
	if w.fate() == "crashing" {
		status = "state = spawn scheduled\n\tlast exit code = 1"
	}
	fmt.Printf("gui/501/%s = {\n\tresource coalition = {\n\t\tpid = 1\n\t\tstate = active\n\t}\n\t%s\n}\n", launchdLabel, status)
	if w.Leaving > 0 {
		if w.Leaving--; w.Leaving == 0 {
			w.Job = nil
		}
	}
}

// query answers for the daemon that the stand-in would have started.
func (s standIn) query(context.Context, state.Socket) (*report.Status, error) {
	world := s.load()
	if world.Job == nil || world.fate() == "crashing" {
		return nil, state.ErrNoDaemon
	}
	if world.fate() == "sick" {
		return &report.Status{Daemon: &report.Daemon{PID: world.PID, Problems: []string{"the self-test failed"}}}, nil
	}
	return &report.Status{Daemon: &report.Daemon{PID: world.PID, Healthy: true}}, nil
}
