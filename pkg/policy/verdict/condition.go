package verdict

import (
	"errors"
	"slices"
	"strings"

	"github.com/reaperd/reaperd/pkg/scan/proc"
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
	// Unevaluated is set when it fails only because an entry of protect needs a fact that is unknown.
	Unevaluated bool

	gone bool // the doubt is only that the process exited while it was read
	// connection is set if the doubt is only whether its client is outside the tree.
	connection *proc.Socket
}

// Check is a named condition that has not been tested yet. Facts are read only when they are asked for.
type Check struct {
	Name string
	Test func() Condition
}

// Evaluate tests the checks in order, up to the first that does not hold unless all are wanted.
func Evaluate(checks []Check, all bool) []Condition {
	conditions := make([]Condition, 0, len(checks))
	for _, check := range checks {
		condition := check.Test()
		condition.Name = check.Name
		conditions = append(conditions, condition)
		if condition.Result != Holds && !all {
			break
		}
	}
	return conditions
}

// FirstObjection returns the first condition that does not hold.
func FirstObjection(conditions []Condition) (Condition, bool) {
	at := slices.IndexFunc(conditions, func(c Condition) bool { return c.Result != Holds })
	if at >= 0 {
		return conditions[at], true
	}
	return Condition{}, false
}

// Held returns a condition that holds.
func Held(evidence string) Condition { return Condition{Result: Holds, Evidence: evidence} }

// Failed returns a condition that fails, with the setting that would change that, if there is one.
func Failed(evidence string, setting ...string) Condition {
	return Condition{Result: Fails, Evidence: evidence, Setting: strings.Join(setting, "")}
}

// Unreadable returns the doubt that a failed read leaves.
func Unreadable(what string, err error) Condition {
	return Condition{Result: Doubt, Evidence: "cannot read " + what + ": " + err.Error(), gone: errors.Is(err, proc.ErrGone)}
}

func doubted(evidence string) Condition { return Condition{Result: Doubt, Evidence: evidence} }

func (c Condition) verdict(ifFails Verdict) Verdict {
	if c.Result == Doubt {
		return Unknown
	}
	return ifFails
}

// summarize puts a whole proof into one line.
func summarize(proofs []Condition) string {
	var evidence []string
	for _, condition := range proofs {
		if condition.Name != "address" {
			evidence = append(evidence, condition.Evidence)
		}
	}
	return strings.Join(evidence, "; ")
}
