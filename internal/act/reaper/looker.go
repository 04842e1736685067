package reaper

import (
	"errors"
	"time"

	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/internal/tool/tools"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Host is all that this package knows of the machine.
type Host struct {
	Scanner *scan.Scanner
	// NewSender runs the self-test.
	NewSender func(*scan.Scanner) (*kill.Sender, error)
	Now       func() time.Time
}

func thisMachine() (Host, error) {
	scanner, err := scan.New()
	return Host{Scanner: scanner, NewSender: kill.New, Now: time.Now}, err
}

// Looker reads the host and has it judged. It signals nothing and writes nothing, so it is all that a command needs in
// order to show or to wait. Each look builds on what the judge remembers of the earlier ones.
type Looker struct {
	host   Host
	policy *policy.Policy
	// stateDir is empty if there is no state folder.
	stateDir string
	judge    policy.Judge
	engines  engineWatches
	clock    watchClock
	latest   *Look
	// findJob is nil unless it follows a CI job.
	findJob func(*scan.Snapshot) (*table.Job, error)
}

// NewLooker returns a Looker for this machine that has not looked yet.
func NewLooker(p *policy.Policy, stateDir string) (*Looker, error) {
	host, err := thisMachine()
	if err != nil {
		return nil, err
	}
	return newLooker(host, p, stateDir), nil
}

func newLooker(host Host, p *policy.Policy, stateDir string) *Looker {
	l := &Looker{host: host, stateDir: stateDir, engines: engineWatches{}, judge: policy.Judge{Tools: new(tools.ForJudge)}}
	l.setPolicy(p)
	return l
}

func (l *Looker) setPolicy(p *policy.Policy) {
	l.policy = p
	l.host.Scanner.Watch(p.Selects)
}

// Policy returns the policy by which it judges.
func (l *Looker) Policy() *policy.Policy { return l.policy }

// StateDir returns the path of the state folder, which is empty if there is none.
func (l *Looker) StateDir() string { return l.stateDir }

// BootID returns a text that differs between boots.
func (l *Looker) BootID() (string, error) { return l.host.Scanner.BootID() }

// Elapsed returns how long it has been watching, without the time for which reaperd was paused.
func (l *Looker) Elapsed() time.Duration { return l.clock.advanceTo(l.host.Now(), l.policy.Interval) }

// HasExited is false of a process that is still there, and of one that cannot be read.
func (l *Looker) HasExited(id proc.ID) bool {
	_, err := l.host.Scanner.State(id)
	return errors.Is(err, proc.ErrGone)
}

// RestoreRuns tells the judge the runs that are recorded in the state folder. It must come before the first look.
// The error names the records that could not be used.
func (l *Looker) RestoreRuns() error {
	boot, err := l.BootID()
	if err != nil {
		return err
	}
	return state.OpenRuns(l.stateDir, boot).Load(l.judge.Restore, false)
}

// LookAfresh judges the whole host with no fact from an earlier scan. The Looker fills in the options' clocks.
func (l *Looker) LookAfresh(options policy.Options) (*Look, error) {
	options.Afresh = true
	return l.lookToAct(l.host.Scanner.Rescan, options, nil)
}

// LookBelow judges what descends from reaperd itself, with no fact from an earlier scan. Once the command of
// `reaperd exec` has exited, that descent is a proof.
func (l *Looker) LookBelow(commandExited bool) (*Look, error) {
	return l.lookToAct(l.host.Scanner.Refresh, policy.Options{Descendants: true, CommandExited: commandExited}, nil)
}

// LookAt judges the named runs alone, with no fact from an earlier scan. It costs only what those runs need, and it
// lists no updates.
func (l *Looker) LookAt(options policy.Options, runs []string) (*Look, error) {
	return l.lookToAct(l.host.Scanner.Refresh, options, runs)
}

// lookToAct takes a look from which a signal may follow. Nil runs mean all.
func (l *Looker) lookToAct(read func() (*scan.Snapshot, error), options policy.Options, runs []string) (*Look, error) {
	began := l.host.Now()
	endPauseWatch := watchForPause()
	snapshot, options, err := l.read(read, options)
	if err != nil {
		endPauseWatch()
		return nil, err
	}
	look := l.judgeSnapshot(snapshot, options, runs)

	// A look at several runs can be split if it is too slow. Any other cannot, so its age counts from its last fact.
	agesFrom := l.host.Now()
	if len(runs) > 1 {
		agesFrom = began
	}
	wasPaused := endPauseWatch()
	if !wasPaused {
		look.freshUntil = agesFrom.Add(maxLookAge)
	}
	return look, nil
}

// read takes a snapshot, which makes the previous look stale. It returns the options with the judge's clocks set.
func (l *Looker) read(read func() (*scan.Snapshot, error), options policy.Options) (*scan.Snapshot, policy.Options, error) {
	if l.latest != nil {
		l.latest.freshUntil = time.Time{}
		l.latest = nil
	}
	options.Now = l.Elapsed()
	options.Time = l.host.Now().UTC()
	snapshot, err := read()
	if err == nil && options.Descendants && l.findJob != nil {
		options.Job, err = l.findJob(snapshot)
	}
	return snapshot, options, err
}

// judgeSnapshot returns a look that is stale, since it does not know how the snapshot was taken. Nil runs mean all.
func (l *Looker) judgeSnapshot(snapshot *scan.Snapshot, options policy.Options, runs []string) *Look {
	if runs == nil {
		l.engines.tell(&l.judge, l.policy, snapshot)
		return l.wholeLook(snapshot, l.judge.Look(l.policy, snapshot, options))
	}
	l.latest = &Look{Findings: l.judge.LookAt(l.policy, snapshot, options, runs...), Snapshot: snapshot, clock: l.host.Now}
	return l.latest
}

// wholeLook completes the findings on the whole host with what the judge cannot know. The look is stale.
func (l *Looker) wholeLook(snapshot *scan.Snapshot, findings policy.Findings) *Look {
	l.dateInterrupts(findings.Updates)
	l.engines.follow(l.host.Scanner, findings)
	l.sampleChildren(findings.Processes)
	l.latest = &Look{Findings: findings, Snapshot: snapshot, Unreadable: snapshot.Unreadable(), clock: l.host.Now}
	return l.latest
}

// sampleChildren has the scanner look out for work that is too brief for the next look to meet.
func (l *Looker) sampleChildren(findings []policy.Finding) {
	var children []proc.ID
	for i := range findings {
		if findings[i].NeedsSampling {
			children = append(children, findings[i].Process.ID)
		}
	}
	l.host.Scanner.Sample(children)
}

// dateInterrupts fills in when each update was interrupted, where the state folder has a record of that.
func (l *Looker) dateInterrupts(updates []policy.Update) {
	if len(updates) == 0 {
		return
	}
	clis := make([]proc.ID, len(updates))
	for i := range updates {
		clis[i] = updates[i].Process.ID
	}
	boot, _ := l.BootID() // Without it no record is found, and none can be written either.
	sent := state.OpenInterrupts(l.stateDir, boot).When(clis)
	for i := range updates {
		updates[i].InterruptedAt = sent[clis[i]]
	}
}
