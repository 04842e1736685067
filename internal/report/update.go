package report

import (
	"cmp"
	"time"

	"github.com/reaperd/reaperd/pkg/policy"
)

const alreadyInterrupted = "it has had its one SIGINT"

// NewUpdate describes an update.
func NewUpdate(u *policy.Update) Update {
	update := Update{
		Subject: NewSubject(&u.Finding), Operation: u.Operation,
		Verdict: string(u.Verdict), Reason: u.Reason, IdleSeconds: u.Idle.Round(time.Millisecond).Seconds(),
		Interrupted: !u.InterruptedAt.IsZero(), InterruptedAt: u.InterruptedAt, NotInterruptible: u.Objection,
		SparedBy: u.SparedBy, Abandoned: u.Abandoned, AtPrompt: u.AtPrompt,
	}
	if update.Interrupted {
		update.NotInterruptible = alreadyInterrupted
	}
	update.Interruptible = u.Interruptible && update.NotInterruptible == ""
	for _, child := range u.Holding {
		update.Holding = append(update.Holding, Child{PID: child.Process.PID, Executable: child.Executable})
	}
	update.Owner = optionalChild(u.Starter)
	update.Asking = optionalChild(u.Asking)
	update.Nested = optionalChild(u.Nested)
	if u.Helper != nil {
		update.Helper = &Helper{Child: *optionalChild(u.Helper), Dead: u.HelperDead, File: u.HelperFile, UsualCause: u.HelperCause}
	}
	return update
}

func optionalChild(f *policy.Finding) *Child {
	if f == nil {
		return nil
	}
	return &Child{PID: f.Process.PID, Executable: f.Executable}
}

// learn copies what a daemon knows about the update. The update stays interruptible only if neither the daemon's policy
// nor the caller's objects.
func (u *Update) learn(theirs *Update) {
	u.Verdict = theirs.Verdict
	u.Reason = theirs.Reason
	u.IdleSeconds = theirs.IdleSeconds
	u.AtPrompt = theirs.AtPrompt
	u.CPUCores = theirs.CPUCores
	u.Holding = theirs.Holding
	u.Abandoned = cmp.Or(u.Abandoned, theirs.Abandoned)
	if u.Helper != nil && theirs.Helper != nil && u.Helper.PID == theirs.Helper.PID {
		u.Helper.File = cmp.Or(u.Helper.File, theirs.Helper.File)
	}
	if theirs.Interrupted {
		u.Interrupted = true
		u.InterruptedAt = theirs.InterruptedAt
	}
	if theirs.SparedBy != "only" {
		u.NotInterruptible = cmp.Or(u.NotInterruptible, theirs.NotInterruptible)
	}
	if u.SparedBy != "" && (theirs.Interruptible || theirs.NotInterruptible != "") {
		u.NotInterruptible = cmp.Or(u.NotInterruptible, theirs.NotInterruptible, "the config's "+u.SparedBy+" spares it")
	}
	u.Interruptible = (u.Interruptible || theirs.Interruptible) && u.NotInterruptible == ""
}
