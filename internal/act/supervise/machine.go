package supervise

import (
	"context"

	"github.com/reaperd/reaperd/internal/act/interrupt"
	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/daemon"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// machine is the real [host].
type machine struct {
	*keeper
	*journal
	reaper *reaper.Reaper
	sender interrupt.Sender
	config config.Loaded
}

func newMachine(r *reaper.Reaper, options Options, mark string) *machine {
	return &machine{
		keeper:  &keeper{stateDir: r.StateDir(), mark: mark},
		journal: &journal{reaper: r, survey: options.Survey, out: options.Out},
		reaper:  r,
		sender:  interrupt.Sender{Reaper: r},
		config:  options.Config,
	}
}

func (m *machine) look(ending bool) (tree, error) {
	look, err := m.reaper.LookBelow(ending)
	if err != nil {
		return tree{}, err
	}
	m.note(look, ending)
	m.describe(m.runs)

	t := tree{updates: look.Updates, facts: look.Snapshot, look: look}
	for _, f := range look.Processes {
		// The witnesses and drains of this exec and of inner ones exit by themselves.
		args, _ := look.Snapshot.Args(f.Process.PID)
		if f.Process.State != proc.Zombie && !isWitness(args) && !interrupt.IsDrain(args) {
			t.processes = append(t.processes, f)
		}
	}
	return t, nil
}

func (m *machine) beginCancel(t tree) { m.begin(t.look.Snapshot, m.runs) }

func (m *machine) interrupt(t tree, u *policy.Update) error { return m.sender.Cancel(t.look, u) }

func (m *machine) noteInterrupted(cli proc.ID) { m.sender.NoteInterrupted(cli) }

func (m *machine) askToStop(t tree, f *policy.Finding, signal kill.Signal) error {
	return m.sender.AskToStopWith(t.look, f, signal)
}

func (m *machine) send(id proc.ID, signal kill.Signal) error { return m.reaper.Send(id, signal) }

func (m *machine) end(scope reaper.Scope) (*report.Reaping, error) {
	return m.reaper.Once(context.Background(), scope)
}

func (m *machine) interruptedByDaemon() []int {
	return daemon.InterruptedCLIs(context.Background(), m.config)
}
