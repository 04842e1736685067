package interrupt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/recovery"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/view"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy"
)

// Command is one run of `reaperd interrupt`. It shows the updates, asks, sends each its SIGINT, waits, and says what is left.
type Command struct {
	Wanted Wanted
	// Force sends the SIGINT even though the CLI may die of SIGPIPE.
	Force bool
	// Wait bounds the wait for the CLIs to exit.
	Wait time.Duration
	// Confirm asks a person, and fails unless they agree. If it is nil, nobody is asked.
	Confirm func(question string) error

	Config config.Loaded
	Reaper *reaper.Reaper
	Out    *terminal.Printer

	latest   *reaper.Look
	peers    []peer
	recorder *recovery.Tracker
	// refusals are the reasons for which updates got no signal.
	refusals []error
}

// Outcome is what came of a Command's signals. It is zero if none was sent.
type Outcome struct {
	// Status describes the host. The runs whose CLI has exited are marked as ended.
	Status *report.Status
	// Records holds what was seen of those runs.
	Records []recovery.Record
	// StillRunning is set if a CLI has outlasted the wait.
	StillRunning bool
}

// Run fails if any update was refused, and interrupts the others all the same.
func (c *Command) Run(ctx context.Context) (Outcome, error) {
	c.recorder = recovery.NewRecorder("")
	defer c.recorder.Close()
	outcome, err := c.run(ctx)
	return outcome, errors.Join(append(c.refusals, c.Out.Err(), err)...)
}

func (c *Command) run(ctx context.Context) (Outcome, error) {
	targets, err := c.choose(ctx)
	if err != nil || len(targets) == 0 {
		return Outcome{}, err
	}
	status := c.show(targets)
	if c.Out.Err() != nil {
		return Outcome{}, nil // Nothing is sent unless the warnings could be read. Run returns the printer's error.
	}
	if c.Confirm != nil {
		if err := c.Confirm(view.InterruptQuestion(len(targets))); err != nil {
			return Outcome{}, err
		}
		// The person may have taken long to answer, so the daemons are asked again.
		targets, err = c.askDaemons(ctx, targets)
		if err != nil {
			return Outcome{}, err
		}
	}
	c.watch(status, targets)
	sent := c.send(targets)
	if len(sent) == 0 {
		return Outcome{}, nil
	}
	return c.await(ctx, status, sent), nil
}

// choose returns the wanted updates to which neither the command's own policy nor a daemon objects.
func (c *Command) choose(ctx context.Context) ([]*target, error) {
	look, err := c.Reaper.LookAfresh(policy.Options{})
	if err != nil {
		return nil, err
	}
	pids, err := c.Wanted.Among(look.Status())
	if err != nil {
		return nil, err
	}
	if len(pids) == 0 {
		view.PrintNothingToInterrupt(c.Out)
	}
	var targets []*target
	for _, pid := range pids {
		t, err := c.find(pid)
		switch {
		case err != nil:
			c.refusals = append(c.refusals, err)
		case t.NeedsForce && !c.Force:
			c.refusals = append(c.refusals, t.refusal(policy.ErrNoReader))
		default:
			targets = append(targets, t)
		}
	}
	return c.askDaemons(ctx, targets)
}

// find takes a fresh look, in which every guard of the pid's update is checked.
func (c *Command) find(pid int) (*target, error) {
	look, err := c.Reaper.LookAfresh(policy.Options{Explain: pid})
	if err != nil {
		return nil, err
	}
	c.latest = look
	return targetIn(look, pid)
}

// askDaemons keeps the updates to which no running daemon objects.
func (c *Command) askDaemons(ctx context.Context, targets []*target) (allowed []*target, err error) {
	if len(targets) == 0 {
		return nil, nil
	}
	clis := make([]int, len(targets))
	for i, t := range targets {
		clis[i] = t.Process.PID
	}
	c.peers, err = askPeers(ctx, c.Config, clis)
	if err != nil {
		return nil, fmt.Errorf("look for a running daemon: %w", err)
	}
	for _, t := range targets {
		objection := c.firstObjection(t)
		if objection != nil {
			c.refusals = append(c.refusals, t.refusal(objection))
		} else {
			allowed = append(allowed, t)
		}
	}
	return allowed, nil
}

func (c *Command) firstObjection(t *target) error {
	for _, daemon := range c.peers {
		if err := daemon.objectionTo(t, c.Config.Policy.DryRun); err != nil {
			return err
		}
	}
	return nil
}

// show prints all that a person should know before they answer. It returns the status with what the daemons add.
func (c *Command) show(targets []*target) *report.Status {
	status := c.latest.Status()
	for _, daemon := range c.peers {
		if daemon.Status != nil && slices.ContainsFunc(targets, daemon.hasSay) {
			status.Learn(daemon.Status)
		}
	}
	plans := make([]view.InterruptPlan, len(targets))
	for i, t := range targets {
		plans[i] = c.plan(t)
	}
	view.PrintInterruptPlans(c.Out, status, plans)
	return status
}

func (c *Command) plan(t *target) view.InterruptPlan {
	plan := view.InterruptPlan{
		PID:          t.Process.PID,
		DriverGone:   t.hasDriver() && t.Starter == nil,
		OutputUnread: t.NeedsForce,
		Executing:    t.Executing,
		AnotherUsers: int(t.Process.UID) != os.Geteuid(),
	}
	for _, daemon := range c.peers {
		if daemon.hasSay(t) {
			plan.Daemons = append(plan.Daemons, view.DaemonWithSay{PID: daemon.PID, Doubt: daemon.doubtAbout(t), SharesRecords: daemon.SharedDir != ""})
		}
	}
	return plan
}

// send returns the updates that got their SIGINT.
func (c *Command) send(targets []*target) (sent []*target) {
	for _, t := range targets {
		action, err := c.sendOne(t)
		switch {
		case err != nil:
			c.refusals = append(c.refusals, err)
		case action.DryRun:
			view.PrintInterruptWithheld(c.Out, t.Process.PID)
		default:
			view.PrintInterruptSent(c.Out, t.Process.PID, c.Wait)
			sent = append(sent, t)
		}
	}
	return sent
}

// sendOne sends the SIGINT if a fresh look still allows it, and finds the update as it was shown.
func (c *Command) sendOne(shown *target) (report.Action, error) {
	if err := c.Reaper.SelfTest(); err != nil {
		return report.Action{}, err
	}
	current, err := c.find(shown.Process.PID)
	if err != nil {
		return report.Action{}, err
	}
	if !shown.isStill(current) {
		return report.Action{}, errMovedOn
	}
	shown.Members = current.Members
	current.Reason = "asked for with reaperd interrupt"

	how := sendOptions{force: c.Force}
	for _, daemon := range c.peers {
		if daemon.SharedDir != "" && daemon.hasSay(shown) {
			how.alsoRecordIn = append(how.alsoRecordIn, daemon.SharedDir)
		}
	}
	return Sender{Reaper: c.Reaper}.sendAndRecord(c.latest, &current.Update, how)
}

// await waits for the CLIs to exit, and says what each has left.
func (c *Command) await(ctx context.Context, status *report.Status, sent []*target) Outcome {
	ctx, cancel := context.WithTimeout(ctx, c.Wait)
	defer cancel()
	outcome := Outcome{Status: status}
	for _, t := range sent {
		if !await(ctx, func() bool { return c.Reaper.HasExited(t.Process.ID) }) {
			view.PrintStillRunning(c.Out, t.Process.PID)
			outcome.StillRunning = true
			continue
		}
		at := slices.IndexFunc(status.Runs, func(run report.Run) bool { return run.ID == t.Run })
		if at >= 0 {
			status.Runs[at].State = report.RunEnded
			status.Runs[at].Ended = time.Now().UTC()
		}
		c.watch(status, sent)
		view.PrintAftermath(c.Out, c.aftermath(ctx, t, status))
	}
	outcome.Records = c.recorder.Records(uint32(os.Geteuid()))
	return outcome
}
