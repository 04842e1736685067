package report

// Unmatched is the verdict that `explain` gives a process that no rule covers.
const Unmatched = "unmatched"

// Explanation is the answer of `explain --json`.
type Explanation struct {
	Schema int `json:"schema"`
	Process
	// Operation is what its run was doing, such as "up", if that is known.
	Operation  string      `json:"-"`
	Conditions []Condition `json:"conditions"`
	// Next says what will happen, and when.
	Next string `json:"next"`
	// Settings says what would change that.
	Settings []string `json:"settings,omitempty"`
	// LiveUpdate is the update that the process belongs to, or is the CLI of.
	LiveUpdate *Update `json:"live_update,omitempty"`
	// Daemon is the daemon that supplied stalls and countdowns, if one runs.
	Daemon *Daemon `json:"daemon,omitempty"`
	// DaemonError says why a daemon that runs could not be asked.
	DaemonError string `json:"daemon_error,omitempty"`
}

// Condition is one thing that must hold before a process is signalled.
type Condition struct {
	Name     string `json:"name"`
	Result   string `json:"result"` // holds, fails or unknown
	Evidence string `json:"evidence"`
}

// Reaping is the answer of `reap --json`.
type Reaping struct {
	// Status is the first look, narrowed to the pids and the path that were asked for.
	Status
	// Actions holds the outcome for each process that was signalled, or would have been.
	Actions []Action `json:"actions"`
	// Left lists the orphans that were not signalled. Each one's reason says why.
	Left []Process `json:"left"`
	// OutOfScope counts the orphans that the pids or the path left out.
	OutOfScope int `json:"out_of_scope"`
}

// IsLongGrace reports whether `reap` leaves an orphan with this grace alone unless it is given --now. A rule has such a
// long grace so that a process can finish its work, and the two quick looks of `reap` are no substitute for that.
func IsLongGrace(seconds float64) bool { return seconds > 60 }
