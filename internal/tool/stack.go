package tool

import (
	"crypto/sha256"
	"slices"
	"sync"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool/storage"
)

// Stack is what a tool found of one stack.
type Stack struct {
	// Run is the run that most likely left the stack as it is (see ChooseRun), with the labels and the backend that
	// were found for it.
	Run Run
	// Runs are all the runs that led to the stack, newest first.
	Runs []Run
	// Noun is the tool's word for a stack, and Command what the person ran, such as "pulumi up". Command may be empty.
	Noun, Command string
	// Backend names where its state is kept, for a person.
	Backend string
	// Environment holds the assignments, quoted for the shell, that lead reaperd to this backend from a fresh terminal.
	Environment []string
	// Advisory is set for a tool that reaperd only reports on. `reaperd recover` lists its stacks, but the daemon does
	// not warn of them.
	Advisory bool

	// Unchecked says why its locks could not be read. Nothing of its state is known then.
	Unchecked error
	Locks     []Lock
	// State is what the next update will start from, and StateErr says why that could not be read.
	State    State
	StateErr error

	// Unsaved is the file of a newer state than the backend has. If the stack was checked, Repair saves it.
	Unsaved string
	// Superseded says why a state that was never saved cannot be saved any more.
	Superseded string

	// UnlockByHand are the steps for a stack whose locks reaperd cannot read, and Settle those that follow any unlocking.
	UnlockByHand, Settle []report.Step
}

// Lock is one claim on a stack, with the verdict on it.
type Lock struct {
	report.Lock
	// RunID names the run that a stale or a presumed lock belongs to. Proof says what shows that.
	RunID, Proof string
	// Question is set for a presumed lock, whose Proof holds only after a person's yes. Doubt tells them why it is asked.
	Doubt, Question string
	// Suspected is set for a lock of unknown state that may well have been left by one of the stack's runs.
	Suspected bool
	// Object is the lock as it was read from a folder or a bucket.
	Object storage.Object
}

// LockIn returns the first lock in that state, or nil.
func (s *Stack) LockIn(state string) *Lock {
	at := slices.IndexFunc(s.Locks, func(lock Lock) bool { return lock.State == state })
	if at < 0 {
		return nil
	}
	return &s.Locks[at]
}

// HasLockLeftBehind reports whether one of its locks is proved or presumed to be that of a dead run.
func (s *Stack) HasLockLeftBehind() bool {
	return slices.ContainsFunc(s.Locks, func(lock Lock) bool { return lock.IsLeftBehind() })
}

// ChooseRun returns the run that most likely left the stack as it is. That is the owner of a lock that was left behind, or
// else the newest run that was cut short, or else the newest that crashed, or else the newest of all.
func (s *Stack) ChooseRun() Run {
	explanations := []func(Run) bool{
		func(run Run) bool {
			return slices.ContainsFunc(s.Locks, func(lock Lock) bool { return lock.RunID != "" && lock.RunID == run.ID })
		},
		func(run Run) bool { return run.WasCutShort() && !run.Overtaken },
		func(run Run) bool { return run.State == report.RunCrashed && !run.Overtaken },
	}
	for _, explains := range explanations {
		at := slices.IndexFunc(s.Runs, explains)
		if at >= 0 {
			return s.Runs[at]
		}
	}
	return s.Runs[0]
}

// ExamineEach joins what examine finds for each group of runs. Online it takes several at once, so that backends that hang
// do not add up their time limits.
func ExamineEach[Group any](groups []Group, host Host, examine func(Group) []Stack) []Stack {
	atOnce := 1
	if host.Online {
		atOnce = 16
	}
	found := make([][]Stack, len(groups))
	turns := make(chan struct{}, atOnce)
	var examining sync.WaitGroup
	for i, group := range groups {
		turns <- struct{}{}
		examining.Go(func() {
			found[i] = examine(group)
			<-turns
		})
	}
	examining.Wait()
	return slices.Concat(found...)
}

// State is what reaperd takes from a stack's state.
type State struct {
	Modified time.Time
	// Pending counts the operations that began and have not ended, and Creates how many of those create a resource. An
	// engine keeps a pending create from one update to the next, until a person says what became of it.
	Pending, Creates int
	// Operations describes the pending operations, or only the first ones if there are very many.
	Operations []report.Operation
	// CreatesInState names those of the described creates whose resource is in the state all the same. Either a later
	// deploy has created it anew, or the create was to replace it.
	CreatesInState []string
	// Digest tells two states apart. It is zero where there is none.
	Digest [sha256.Size]byte
}

// Size is roughly the memory that it holds.
func (s State) Size() int {
	const operationSize = 48
	size := 0
	for _, operation := range s.Operations {
		size += operationSize + len(operation.Operation) + len(operation.Type) + len(operation.Name)
	}
	return size
}
