package report

import "time"

// Recovery is the answer of `recover --json`.
type Recovery struct {
	Schema int `json:"schema"`
	// Runs has an entry for each stack that needs a person.
	Runs []StackRecovery `json:"runs"`
	// Notes say what could not be checked, or was left out.
	Notes []string `json:"notes,omitempty"`
}

// StackRecovery is what is wrong with one stack, and what to do. An empty label is unknown.
type StackRecovery struct {
	Tool         string `json:"tool"`
	Organization string `json:"organization,omitempty"`
	Project      string `json:"project"`
	Stack        string `json:"stack"`
	Directory    string `json:"directory"`
	// Backend names where the state is kept. It holds no secret.
	Backend string `json:"backend"`
	UID     uint32 `json:"uid"`
	User    string `json:"user,omitempty"`
	// Cause says what became of the run, if it is known, and Summary what that left.
	Cause   string `json:"cause,omitempty"`
	Summary string `json:"summary"`
	// Checked is set when both the lock and the state were read. NotChecked says why they were not.
	Checked    bool   `json:"checked"`
	NotChecked string `json:"not_checked,omitempty"`
	// Lock is the one that matters most: a stale one, or else a held one. OtherLocks are the rest.
	Lock       Lock   `json:"lock"`
	OtherLocks []Lock `json:"other_locks,omitempty"`
	// PendingOperations is 0 too when the state was not checked. Pending describes the first hundred.
	PendingOperations int         `json:"pending_operations"`
	Pending           []Operation `json:"pending"`
	// UnsavedState is the file in which the run left state that its backend may lack.
	UnsavedState string `json:"unsaved_state,omitempty"`
	// LostWork is set when what the run did is in no state at all.
	LostWork bool `json:"lost_work,omitempty"`
	// WaitFor lists the pids of the providers and the children that may still be at work.
	WaitFor []int  `json:"wait_for"`
	Steps   []Step `json:"steps"`
}

// The states of a Lock.
const (
	LockStale   = "stale" // the run that took it is proved dead
	LockHeld    = "held"
	LockNone    = "none"
	LockUnknown = "unknown"
)

// Lock is a claim on a stack: Pulumi's, or under SST sst's.
type Lock struct {
	State string `json:"state"`
	// ID is what `unlock --lock` takes.
	ID string `json:"id,omitempty"`
	// Holder is who the lock says took it, such as user@host.
	Holder string    `json:"holder,omitempty"`
	Taken  time.Time `json:"taken,omitzero"`
	// Path is its file, or its key in a bucket.
	Path string `json:"path,omitempty"`
	PID  int    `json:"pid,omitempty"`
	// Reason says why the state is unknown.
	Reason string `json:"reason,omitempty"`
	// Presumed is set for a lock of unknown state that fits a crashed command. It is dead if that command took a lock,
	// which only a person can say.
	Presumed bool `json:"-"`
}

// IsLeftBehind reports whether the lock is proved or presumed to be that of a dead run.
func (l *Lock) IsLeftBehind() bool { return l.State == LockStale || l.Presumed }

// Operation is a step of an update that began and has not ended.
type Operation struct {
	// Operation is creating, updating, deleting, reading or importing.
	Operation string `json:"operation"`
	// Type and Name are the resource's.
	Type string `json:"type"`
	Name string `json:"name"`
}

// Step is one thing for a person to do.
type Step struct {
	Why string `json:"why"`
	// Command is quoted for the shell, and works from any folder.
	Command string `json:"command,omitempty"`
}

// Unlocking is what `unlock` plans to do with one stack, and then what came of it.
type Unlocking struct {
	// Stack is the stack as it was before.
	Stack StackRecovery
	// Removes is the lock to remove, or nil, and Proof says why it may go.
	Removes *Lock
	Proof   string
	// NeedsWord is set if the proof holds only once a person has said yes to Question. Doubt tells them why it is asked.
	NeedsWord       bool
	Doubt, Question string
	// Uploads is the file of the state to save, if there is one.
	Uploads string
	// Risk says why the next deploy could create something twice.
	Risk string

	// Refusal says why nothing was changed, or what went wrong.
	Refusal string
	// Done is set when the plan was carried out. Backup is the file that holds the state which it replaced.
	Done   bool
	Backup string
	// Unlocked is set when the stack was seen to have no lock afterwards.
	Unlocked bool
	// Remains is what is still to do, or nil.
	Remains *StackRecovery
}
