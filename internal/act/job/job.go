// Package job looks after the updates of one CI job, for the GitHub Action.
//
// [Start] gives the job a mark, which its later steps carry in their environment, and starts a watcher. [Watch] is that
// watcher. It notes what a repair will need, holds the CLIs' output open, and sends no signal. [Finish] is the job's last
// step. It does all the acting, with the policy and the credentials that this step has.
package job

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan"
)

// MarkVariable is the variable that holds the mark.
const MarkVariable = table.JobVariable

// lookEvery is short, since a CLI's output can be held only while its reader is still there.
const lookEvery = 250 * time.Millisecond

// Start returns a new mark once a watcher is looking for it. runnerPID is the process that starts the job's steps, and
// watcherArgs make reaperd call [Watch].
func Start(stateDir string, runnerPID int, watcherArgs []string) (mark string, err error) {
	notes, err := firstNotes(runnerPID)
	if err != nil {
		return "", err
	}
	mark = rand.Text()
	files := state.OpenJob(stateDir, mark)
	if err := files.Begin(notes); err != nil {
		return "", err
	}
	program, err := os.Executable()
	if err != nil {
		return "", err
	}
	watcher := exec.Command(program, watcherArgs...)
	watcher.Env = watcherEnvironment(mark)
	// Under act, the end of a step hangs up on all that is in its session.
	watcher.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := watcher.Start(); err != nil {
		return "", err
	}
	return mark, awaitFirstLook(watcher, files)
}

func firstNotes(runnerPID int) (state.JobNotes, error) {
	scanner, err := scan.New()
	if err != nil {
		return state.JobNotes{}, err
	}
	self, err := scanner.Read(os.Getpid())
	if err != nil {
		return state.JobNotes{}, err
	}
	notes := state.JobNotes{Session: self.Session, Began: cmp.Or(self.Serial, self.Start)}
	if runnerPID == 0 {
		return notes, nil
	}
	runner, err := scanner.Read(runnerPID)
	if err != nil {
		return state.JobNotes{}, fmt.Errorf("cannot read the runner (pid %d): %w", runnerPID, err)
	}
	notes.Runner = runner.ID
	return notes, nil
}

// watcherEnvironment leaves out the step's credentials. RUNNER_TRACKING_ID lets the runner end a watcher that stays.
func watcherEnvironment(mark string) []string {
	kept := append([]string{"HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "REAPERD_CONFIG"}, state.JobVariables...)
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !slices.Contains(kept, name)
	})
	return append(env, MarkVariable+"="+mark, "REAPERD_PROTECT=1")
}

func awaitFirstLook(watcher *exec.Cmd, files state.Job) error {
	exited := make(chan error, 1)
	go func() { exited <- watcher.Wait() }()
	expired := time.After(time.Minute)
	for {
		select {
		case err := <-exited:
			return errors.Join(errors.New("the watcher has exited; `reaperd doctor` may tell why"), err)
		case <-expired:
			return errors.New("the watcher could not look at the processes within a minute")
		case <-time.After(10 * time.Millisecond):
		}
		notes, err := files.Load()
		if err != nil || notes.Watcher.PID != 0 {
			return err
		}
	}
}

func follow(looker *reaper.Looker, mark string, notes state.JobNotes, candidates func(*scan.Snapshot) ([]int, error)) {
	looker.FollowJob(table.Job{Mark: mark, Runner: notes.Runner.PID, Session: notes.Session, Began: notes.Began}, candidates)
}

// toolRuns describes a look with only the runs whose engine was seen. Orphans alone name no stack, and would lead to every
// stack of their project, including those of other jobs.
func toolRuns(look *reaper.Look) *report.Status {
	status := look.Status()
	status.Runs = slices.DeleteFunc(status.Runs, func(run report.Run) bool { return run.EnginePID == 0 })
	return status
}

func noteOf(notes *state.JobNotes, run string) *state.JobUpdate {
	at := slices.IndexFunc(notes.Updates, func(u state.JobUpdate) bool { return u.Run == run })
	if at < 0 {
		return nil
	}
	return &notes.Updates[at]
}
