package policy

import (
	"time"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// AdviceKind says what a person can do with the advice on an orphan.
type AdviceKind string

// The kinds of advice.
const (
	AdviceInWords AdviceKind = ""
	// AdviceSetting is a line to put in the policy as it stands.
	AdviceSetting AdviceKind = "setting"
	// AdviceKill means that no setting ends the process, so a person must decide whether to kill it.
	AdviceKill AdviceKind = "kill"
)

// Finding is the verdict on one process. Its strings come from other processes and are not safe to print as they are.
type Finding struct {
	Process proc.Process
	Verdict verdict.Verdict
	Reason  string
	// Conditions are complete only for the process that [Options.Explain] names.
	Conditions []verdict.Condition

	// Owner is the process that matched the Rule: this one, or the ancestor whose verdict and grace it follows.
	Owner  proc.ID
	Rule   string
	Action rules.Action
	Grace  time.Duration
	// OwnGrace is set on a child that waits out its whole grace, however old that of its tree is.
	OwnGrace bool
	// Work says what a working child is doing. LeftRunning is set once it has been at it for longer than the long grace.
	Work        string
	LeftRunning bool
	// Waits is set if it is spared only until a working child is done: that child itself, and what the child needs.
	Waits bool
	// NeedsSampling is set on a child that the caller should name to [scan.Scanner.Sample].
	NeedsSampling bool
	// Shell is set, with [Options.CommandExited], on a shell of the command. KeptBy is worked out only for those.
	Shell  bool
	KeptBy KeptBy
	// Basis changes when the rule comes to match or prove something else. A grace must then start again.
	Basis string
	// Pack is empty for a rule of the user's. Advisory is set when it only reports, and the config does not name it.
	Pack     string
	Advisory bool
	// Advice says how to end an orphan that is only reported, and Listens which TCP ports it holds.
	Advice     string
	AdviceKind AdviceKind
	Listens    []uint16

	// Run is the ID of its run. Role and What come from the rule that it matches.
	Run, Role, What string

	Executable, Script string
	Project, Stack     string
	Directory, User    string
	Addresses          map[string]string
	// Cores is the CPU in use since the previous look, or over the process's life.
	Cores float64
	// Cause says why an orphan uses that CPU, where the kernel shows it. See [ClosedPipe].
	Cause string

	Depth  int
	Update int // the pid of the CLI of its live update
}

// Run is one execution of an engine, with all that it started. An empty field is unknown.
type Run struct {
	// ID is opaque, and names the run for the length of a boot.
	ID string
	// State is running, ended, or crashed if it has left a proved orphan.
	State           string
	Tool, Operation string
	Project, Stack  string
	Directory       string
	UID             uint32
	User            string
	EnginePID       int
	Started, Ended  time.Time
	// EngineStart is the kernel's raw start time of its engine, as in [proc.ID].
	EngineStart uint64
	// Place says where it keeps its state.
	Place runs.Place
}

// Findings is the result of one look.
type Findings struct {
	// Processes are in tree order. The CLIs are not among them.
	Processes []Finding
	Updates   []Update
	Runs      []Run
	// Engine is the engine that the process of [Options.Explain] is, or runs below. Of any tool, and idle or not.
	Engine *Finding
	// Parents are the processes whose exit may leave an orphan, for [scan.Scanner.Exits]. Only [Judge.Follow] lists them.
	Parents []proc.ID
}
