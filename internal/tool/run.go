package tool

import (
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool/remote"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Run is a run with what reaperd has seen of it.
type Run struct {
	report.Run
	Evidence
	// Seen is when it last had a process, or was found to have none.
	Seen time.Time
}

// Evidence is what was seen of a run while it had processes. It is stored in the run's record.
type Evidence struct {
	// FirstSeen is when reaperd first saw it. If that was only by its orphans, its engine had died by then.
	FirstSeen time.Time `json:"first_seen,omitzero"`
	// Self is the pid and host name that its engine saw for itself, which differ from reaperd's view in a container.
	// The engine writes them in its lock. If no engine was seen, they are those of its first plugin.
	Self scan.SelfView `json:"self,omitzero"`
	// Executed is set once it had a program or a provider. Outside a preview or [Converting], the engine starts those only after
	// it has taken the stack's lock. ExecutedAt says when the first one started.
	Executed   bool      `json:"executed,omitempty"`
	ExecutedAt time.Time `json:"executed_at,omitzero"`
	// PluginsStarted is when the oldest of its latest plugins started. A preview and the update after it each start their own.
	PluginsStarted time.Time `json:"plugins_started,omitzero"`

	// OtherFolder is set if the path of its backend led it to another folder than it leads reaperd to, as in a container.
	OtherFolder bool `json:"other_folder,omitempty"`

	// Exit is how its engine ended, where the kernel told.
	Exit Exit `json:"exit,omitzero"`
	// LeftWorker is set when a program or a provider outlived its engine.
	LeftWorker bool `json:"left_worker,omitempty"`
	// LeftLock is set once a lock was proved or presumed to be its own after it had ended. It is only a reason to warn.
	LeftLock bool `json:"left_lock,omitempty"`
	// LostDriver is set when its engine ran on without the program that was to save its state.
	LostDriver bool `json:"lost_driver,omitempty"`
	// Rebooted is set when the machine has restarted since it was last seen running.
	Rebooted bool `json:"rebooted,omitempty"`
	// OutOfSight is set when it was last seen running on another machine or in another container, where it may run still.
	OutOfSight bool `json:"out_of_sight,omitempty"`
	// Overtaken is set when a later run of its stack has got past the lock.
	Overtaken bool `json:"overtaken,omitempty"`
}

// Converting is the one phase of an import from another tool's state. Its converter starts providers before the engine takes
// the stack's lock.
const Converting runs.Phase = "converting"

// Exit is how a process ended. It is zero where that is not known.
type Exit struct {
	Known  bool `json:"known"`
	Signal int  `json:"signal,omitempty"`
	Code   int  `json:"code,omitempty"`
}

// IsMadeUp reports whether the run came from [Tool.RunsIn]. Such a run was never seen, and only stands for the project
// in the caller's directory.
func (r *Run) IsMadeUp() bool { return r.ID == "" }

// ExitedByItself reports whether its engine is known to have had the chance to unlock the stack.
func (r *Run) ExitedByItself() bool { return r.Exit.Known && r.Exit.Signal == 0 }

// SurelyEndedWell reports whether it can have left nothing: it succeeded, or it failed before it began any work.
func (r *Run) SurelyEndedWell() bool {
	if !r.ExitedByItself() || r.LeftWorker || r.LostDriver {
		return false
	}
	return r.Exit.Code == 0 || !r.Executed
}

// WasCutShort reports whether there is evidence that it died in an operation that takes a lock.
func (r *Run) WasCutShort() bool {
	if r.Operation == "" && r.Phase != runs.Applying {
		return r.LeftLock // Its orphans could be those of a preview.
	}
	return r.Exit.Signal != 0 || r.LeftWorker || r.LeftLock || r.LostDriver
}

// IgnoresLocks reports whether it changes its stack without taking or checking a lock. A watch does that, except on a
// cloud service, which lets each of its updates in as it does any other.
func (r *Run) IgnoresLocks() bool {
	return r.Operation == "watch" && remote.KindOf(r.Backend.URL) != remote.KindCloud
}

// GotPastLock reports whether it was seen with a process that the engine starts only after it has taken any lock that it needs.
func (r *Run) GotPastLock() bool { return r.Executed && r.Phase != Converting }

// WasLetIn reports whether it has shown that no lock of its stack was in its way.
func (r *Run) WasLetIn() bool {
	if r.IgnoresLocks() {
		return false
	}
	if r.ExitedByItself() && r.Exit.Code == 0 {
		return true
	}
	if remote.KindOf(r.Backend.URL) == remote.KindCloud {
		// There a preview runs beside any update, and that of a refresh or a destroy has no program that says what it is.
		return r.Phase == runs.Applying
	}
	return r.GotPastLock() && r.Phase != runs.Previewing
}

// IsProvedOver reports whether its engine is known to have gone.
func (r *Run) IsProvedOver(processes Processes) bool {
	switch {
	case r.IsMadeUp(), r.OutOfSight, r.State == report.RunRunning:
		return false
	case r.EnginePID == 0:
		return r.State == report.RunCrashed
	case r.Rebooted, r.Exit.Known:
		return true
	}
	engine, err := processes.Process(r.EnginePID)
	if err != nil {
		return errors.Is(err, proc.ErrGone)
	}
	isAnother := StartedAfter(engine, r.Started)
	if r.EngineStart != 0 {
		isAnother = engine.Start != r.EngineStart // Unlike an age, this stays right when the clock jumps.
	}
	return engine.State == proc.Zombie || isAnother
}

// MayReadRemotely says why the run's remote backend must not be read, if it must not.
func (h Host) MayReadRemotely(run *report.Run) error {
	switch {
	case int(run.UID) != os.Geteuid():
		// Its URL could send the caller's credentials anywhere.
		return errAnotherUsers
	case !h.Online:
		return errNotContacted
	}
	return nil
}

var (
	errAnotherUsers = errors.New("its backend is remote, and only the user who ran it can read that")
	errNotContacted = errors.New("its backend is remote, and was not contacted")
)

// ErrOtherEndpoint means that the caller would reach a bucket of the right name on another server than the run did.
var ErrOtherEndpoint = errors.New("your S3 endpoint is not known to be the deploy's")

// ErrHidden means that the run's backend is a folder in a file system that reaperd does not see.
var ErrHidden = errors.New("the deploy saw other files than reaperd does, as in a container, so run `reaperd recover` there")

// MayBeReadLater reports whether what kept a stack from being read would not stop its own user, online and logged in.
func MayBeReadLater(unchecked error) bool {
	passing := []error{errAnotherUsers, errNotContacted, ErrOtherEndpoint, ErrHidden, remote.ErrNoCredentials, remote.ErrTimeout}
	return slices.ContainsFunc(passing, func(cause error) bool { return errors.Is(unchecked, cause) })
}

// Name is a stack's name as a person gives it. An empty part could be any.
type Name struct{ Organization, Project, Stack string }

// ParseName reads STACK, PROJECT/STACK or ORGANIZATION/PROJECT/STACK.
func ParseName(text string) Name {
	parts := strings.SplitN(text, "/", 3)
	switch len(parts) {
	case 3:
		return Name{Organization: parts[0], Project: parts[1], Stack: parts[2]}
	case 2:
		return Name{Project: parts[0], Stack: parts[1]}
	}
	return Name{Stack: text}
}

// MayMean reports whether the name could be that of the run's stack.
func (n Name) MayMean(run *report.Run) bool {
	// Pulumi's own flag takes ORGANIZATION/STACK, so people write that too.
	middleFits := !Differ(n.Project, run.Project) || (n.Organization == "" && n.Project == run.Organization)
	return middleFits && !Differ(n.Organization, run.Organization) && !Differ(n.Stack, run.Stack)
}

// Differ reports whether two labels are both known, and not the same.
func Differ(a, b string) bool { return a != "" && b != "" && a != b }

// MayShareStack reports whether two runs could be of the same stack. In doubt it says yes, since two checkouts of a
// project usually share its backend.
func MayShareStack(a, b *report.Run) bool {
	switch {
	case a.Tool != b.Tool, Differ(a.Stack, b.Stack), Differ(a.Organization, b.Organization), Differ(storeOf(a), storeOf(b)):
		return false
	case a.Project == "" || b.Project == "":
		return a.Directory == b.Directory
	}
	return a.Project == b.Project
}

// SurelyShareStack reports whether two runs are known to be of the same stack. In doubt it says no.
func SurelyShareStack(a, b *report.Run) bool {
	sameAccount := a.Backend.Profile == b.Backend.Profile && a.Backend.Region == b.Backend.Region &&
		a.Backend.Endpoint == b.Backend.Endpoint
	sameName := a.Organization == b.Organization && a.Project == b.Project && a.Stack == b.Stack
	// If the backend is not known, the same folder is taken to mean the same backend. That does not hold for a tool
	// such as Pulumi, where a login can change the backend of a folder.
	sameStore := storeOf(a) == storeOf(b) && (storeOf(a) != "" || (a.Directory == b.Directory && !rules.HasUpdates(a.Tool)))
	return a.Tool == b.Tool && sameAccount && sameName && sameStore
}

// InSameBackend reports whether two runs are known to keep their state in one place.
func InSameBackend(a, b *report.Run) bool { return storeOf(a) != "" && storeOf(a) == storeOf(b) }

// storeOf returns the path or URL at which the run's stack is kept between updates. Under a driver that is the home,
// since the engine's own backend is only a work folder for one update.
func storeOf(run *report.Run) string {
	switch {
	case rules.DriverOf(run.Tool) != nil:
		return run.Backend.Home
	case run.Backend.Kind == report.BackendRemote:
		return run.Backend.URL
	}
	return run.Backend.Path
}
