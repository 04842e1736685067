package supervise

import (
	"os"
	"slices"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/recovery"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/runs"
)

// journal records the command's runs as a daemon would, so that a crash can be explained: by exec itself at the end, and
// by a later `scan` or `recover`.
type journal struct {
	reaper *reaper.Reaper
	survey func(recovery.Scope, []recovery.Record) (*recovery.Survey, error)
	out    *terminal.Printer

	// recorder is nil until there is a run, so that a command without one pays nothing.
	recorder *recovery.Tracker
	// runs holds the labels of each run that has been seen, and present the IDs of those in the latest look.
	runs    []report.Run
	present []string
}

func (j *journal) note(look *reaper.Look, ending bool) {
	earlier := j.present
	j.present = nil
	for _, run := range look.Runs {
		if run.Tool != runs.ExecTool {
			j.present = append(j.present, run.ID)
			j.remember(run)
		}
	}
	if j.recorder == nil && len(j.present) == 0 {
		return
	}
	if j.recorder == nil {
		j.recorder = recovery.NewRecorder(j.reaper.StateDir())
	}
	j.recorder.Observe(look.Status())
	// During the ending the proof is descent from this exec, which no other reaperd may take over.
	if !ending {
		j.reaper.SaveRuns(j.present)
	}
	j.reaper.RemoveRuns(slices.DeleteFunc(earlier, func(id string) bool { return slices.Contains(j.present, id) }))
}

func (j *journal) remember(run policy.Run) {
	labels := report.Run{ID: run.ID, Project: run.Project, Stack: run.Stack, Directory: run.Directory, UID: run.UID, User: run.User}
	at := slices.IndexFunc(j.runs, func(known report.Run) bool { return known.ID == run.ID })
	if at < 0 {
		j.runs = append(j.runs, labels)
	} else {
		j.runs[at] = labels
	}
}

// advise prints the steps themselves, since a throwaway runner will be gone when someone reads its log.
func (j *journal) advise() {
	if j.recorder == nil {
		return
	}
	j.recorder.Close()
	records := j.recorder.Records(uint32(os.Geteuid()))
	j.recorder = nil
	if len(records) == 0 {
		return
	}
	scope := recovery.Scope{Online: true}
	for _, run := range j.runs {
		scope.RunIDs = append(scope.RunIDs, run.ID)
	}
	survey, err := j.survey(scope, records)
	if err != nil {
		j.out.Linef("reaperd: could not check the stacks: %v", err)
		return
	}
	advice := survey.Advice()
	if len(advice.Runs) > 0 {
		j.out.Linef("reaperd: the command has left %s to recover:", terminal.Count(len(advice.Runs), "stack", "stacks"))
		view.PrintRecovery(j.out, advice, "")
	}
	if err := survey.Save(); err != nil {
		j.out.Linef("reaperd: warning: cannot record the deploys for `reaperd recover`: %v", err)
	}
}
