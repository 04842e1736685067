package diagnose

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reaperd/reaperd/internal/act/interrupt"
	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/diagnose/inspector"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan"
)

var (
	errLiveUpdate = errors.New("the program is part of a running deploy. Inspecting sends it a signal, " +
		"and if that made it exit, Pulumi could delete resources. Cancel the deploy, run `pulumi preview` (with SST, `sst diff`), " +
		"and when that hangs too, run `reaperd diagnose --inspect`")
	errStaleLook = errors.New("too much time passed after the last look; nothing was sent")
	errMovedOn   = errors.New("the program has changed since it was shown; nothing was sent")
)

// findAskable returns the pid of the Node process to ask, or zero. That is the run's program. Where there is none, as with
// a test runner's worker, it is the process that was named, or else the first with a rule of its own.
func findAskable(snapshot *scan.Snapshot, g *report.Group, named int) int {
	hasProgram := slices.ContainsFunc(g.Processes, func(p report.Process) bool { return isProgram(p.Subject) })
	found := 0
	for _, p := range g.Processes {
		candidate := isProgram(p.Subject) || (!hasProgram && g.Update == nil && !p.Descendant)
		if candidate && (found == 0 || p.PID == named) && inspector.RunsNode(snapshot, p.PID) {
			found = p.PID
		}
	}
	return found
}

// proveToEveryDaemon asks the running daemons anew, whatever their configuration, and then proves the diagnosis's program.
func (h Host) proveToEveryDaemon(ctx context.Context, d *report.Diagnosis) (inspector.Target, *reaper.Look, error) {
	var clis []int
	if d.Update != nil {
		clis = []int{d.Update.PID}
	}
	daemons, err := interrupt.DaemonsOver(ctx, h.Config, d.Run.UID, clis)
	if err != nil {
		return inspector.Target{}, nil, fmt.Errorf("look for a running daemon: %w", err)
	}
	return h.proveAskable(d.Askable, daemons...)
}

// proveAskable takes a fresh look, and returns the process only if that look allows the signal.
func (h Host) proveAskable(pid int, daemons ...*report.Status) (inspector.Target, *reaper.Look, error) {
	look, err := h.Looker.LookAfresh(policy.Options{Explain: pid})
	if err != nil {
		return inspector.Target{}, nil, err
	}
	at := slices.IndexFunc(look.Processes, func(f policy.Finding) bool { return f.Process.PID == pid })
	if at < 0 {
		return inspector.Target{}, nil, errors.New("it has gone")
	}
	f := &look.Processes[at]
	if f.Update != 0 {
		err = provePreview(look, f)
	} else {
		err = proveOrphan(f)
	}
	for _, daemon := range daemons {
		if err == nil {
			err = h.daemonsObjection(daemon, f)
		}
	}
	if err != nil {
		return inspector.Target{}, nil, err
	}
	target, err := inspector.Examine(look.Snapshot, f.Process, f.Script)
	return target, look, err
}

// provePreview returns an error unless the program belongs to a preview that may be interrupted. It checks the CLI's
// command as well as the program's --dry-run, because `pulumi up` starts with a preview too.
func provePreview(look *reaper.Look, program *policy.Finding) error {
	at := slices.IndexFunc(look.Updates, func(u policy.Update) bool { return u.Process.PID == program.Update })
	args, err := look.Snapshot.Args(program.Process.PID)
	if at < 0 || err != nil {
		return errors.New("its deploy could not be read")
	}
	u := &look.Updates[at]
	switch {
	case u.Operation != "preview":
		return errLiveUpdate
	case !slices.Contains(args, "--dry-run"):
		return errors.New("its command line does not show that it is a preview")
	case !u.Interruptible:
		// The program's exit would end the preview, so whatever forbids an interrupt forbids this.
		return fmt.Errorf("reaperd may not signal its preview: %s", u.Objection)
	}
	return nil
}

func proveOrphan(f *policy.Finding) error {
	switch {
	case f.Verdict != verdict.Orphaned:
		return fmt.Errorf("it is %s, and not a proved orphan: %s", f.Verdict, f.Reason)
	case f.Action == rules.Ignore:
		return errors.New("its rule says to ignore it")
	case f.Role == "provider":
		return errors.New("it is a provider, which may be finishing a cloud call")
	case f.Role != "program" && len(f.Listens) > 0:
		return errors.New("it is a server that may still be in use")
	}
	return nil
}

// daemonsObjection returns an error if a running daemon protects the process, or is in a dry run. Without it, a command
// that reads another configuration could signal what the daemon is told to leave alone.
func (h Host) daemonsObjection(status *report.Status, f *policy.Finding) error {
	if status == nil || status.Daemon == nil {
		return nil
	}
	daemon := status.Daemon
	var sparedBy string
	update := status.UpdateOf(f.Process.PID)
	process := status.Process(f.Process.PID)
	if update != nil {
		sparedBy = update.SparedBy
	} else if process != nil {
		sparedBy = process.Guard
	}
	switch {
	case sparedBy == "protect":
		return fmt.Errorf("the daemon (pid %d) spares it, by protect in %s", daemon.PID, daemon.Config)
	case daemon.DryRun && !h.Looker.Policy().DryRun && sparedBy != "only":
		return fmt.Errorf("the daemon (pid %d) is in a dry run", daemon.PID)
	}
	return nil
}

// Inspect asks the diagnosis's Node program, and adds the answer or the reason why there is none. confirm is given the
// port that would open, or zero if the kernel chooses it. In a dry run the error is kill.ErrDryRun.
func (h Host) Inspect(ctx context.Context, d *report.Diagnosis, confirm func(port uint16) error) error {
	inspection, err := h.inspect(ctx, d, confirm)
	inspection.PID = d.Askable
	if err != nil {
		inspection.Error = err.Error()
	}
	d.Inspection = &inspection
	return err
}

func (h Host) inspect(ctx context.Context, d *report.Diagnosis, confirm func(port uint16) error) (report.Inspection, error) {
	refused := report.Inspection{Refused: true}
	if d.Askable == 0 {
		return refused, inspector.ErrNotNode
	}
	scanner, err := scan.New()
	if err != nil {
		return report.Inspection{}, err
	}
	sender, err := kill.New(scanner)
	if err != nil {
		return report.Inspection{}, err
	}
	sender.DryRun = h.Looker.Policy().DryRun
	shown, _, err := h.proveToEveryDaemon(ctx, d)
	if err != nil {
		return refused, err
	}
	if !sender.DryRun {
		if err := confirm(shown.Address.Port()); err != nil {
			return refused, err
		}
	}
	return inspector.Inspect(ctx, shown, func() error {
		// The person may have taken long to confirm, so everything is checked again just before the signal.
		target, look, err := h.proveToEveryDaemon(ctx, d)
		switch {
		case err != nil:
			return err
		case target.Process != shown.Process || target.Address != shown.Address:
			return errMovedOn
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case look.Stale():
			return errStaleLook
		}
		return sender.Send(target.Process, kill.Inspect)
	})
}
