package policy

import (
	"errors"
	"time"

	"github.com/reaperd/reaperd/pkg/scan"
)

// Verdict is what the facts show about a process.
type Verdict string

// The verdicts. Only an Orphaned process may be ended.
const (
	Live      Verdict = "live"
	Orphaned  Verdict = "orphaned"
	Unknown   Verdict = "unknown"
	Protected Verdict = "protected"
	Stalled   Verdict = "stalled"
	Zombie    Verdict = "zombie"
)

// Result says whether a Condition holds.
type Result string

// The results of a Condition.
const (
	Holds Result = "holds"
	Fails Result = "fails"
	Doubt Result = "unknown"
)

// Condition is one thing that must hold before a process is signalled.
type Condition struct {
	Name     string
	Result   Result
	Evidence string
	// Setting says what would change a result that is not Holds, if anything can.
	Setting string

	gone bool // the doubt is only that the process exited while it was read
}

// Finding is the verdict on one process. Its strings come from other processes and are not safe to print as they are.
type Finding struct {
	Process scan.Process
	Verdict Verdict
	Reason  string
	// Conditions are complete only for the process that [Options.Explain] names.
	Conditions []Condition

	// Owner is the process that matched the Rule: this one, or the ancestor whose verdict and grace it follows.
	Owner  scan.ID
	Rule   string
	Action Action
	Grace  time.Duration

	Executable, Script string
	Project, Stack     string
	Directory, User    string
	Addresses          map[string]string
	// Cores is the CPU in use since the previous look, or over the process's life.
	Cores float64

	Depth  int
	Update int // the pid of the CLI of its live update
}

// Update is a running Pulumi CLI, which the Finding describes. Its verdict is Live or Stalled.
type Update struct {
	Finding
	Operation string
	// Executing is set when it has a program or a provider. Only then does the CLI handle SIGINT.
	Executing bool
	Idle      time.Duration
	// Holding lists the children of its program.
	Holding []Finding
	// Interruptible is set when every guard was checked and none objects; else Conditions say why not.
	// The guards are checked for a stalled update, and for the one that [Options.Explain] names a process of.
	Interruptible bool
}

// Findings is the result of one look.
type Findings struct {
	// Processes are in tree order. The CLIs are not among them.
	Processes []Finding
	Updates   []Update
}

func holds(evidence string) Condition { return Condition{Result: Holds, Evidence: evidence} }

func fails(evidence string) Condition { return Condition{Result: Fails, Evidence: evidence} }

func unreadable(what string, err error) Condition {
	return Condition{Result: Doubt, Evidence: "cannot read " + what + ": " + err.Error(), gone: errors.Is(err, scan.ErrGone)}
}

func (c Condition) changedBy(setting string) Condition {
	c.Setting = setting
	return c
}
