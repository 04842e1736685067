package policy

import (
	"maps"
	"strconv"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/runs"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/policy/updates"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// groupWatch is how long after the deadline for SIGKILL a tree's process groups are still searched for late children.
const groupWatch = time.Minute

// Options adjust one look. Describe and Explain add evidence, and change no verdict.
type Options struct {
	// Now is how long the caller has been watching, without the time that it slept. Stalls are measured by it.
	Now time.Duration
	// Early tells [Judge.Follow] that this scan comes between two regular ones. It then looks only for new processes,
	// the exits of [Findings.Parents] and what is due, and leaves any other change to the next regular scan.
	Early bool
	// Describe also finds out who holds the engine port of each live process.
	Describe bool
	// Explain names a pid for which every condition is checked, and not only those up to the first that fails.
	Explain int
	// Afresh is for a look that an interrupt may follow. It has each checkpoint read anew.
	Afresh bool
	// Time is the date, by which runs are dated. The judge has no clock of its own.
	Time time.Time
	// Descendants judges what descends from the calling process, and nothing else.
	// With CommandExited too, that descent is their proof.
	Descendants, CommandExited bool
	// Job, with Descendants, puts the processes of a CI job in the place of those descendants.
	Job *table.Job
	// Force names the processes that, with their descendants, are not spared for work in progress.
	Force []int
}

// Judge gives verdicts, and remembers from one look to the next what a single look cannot show: runs and their members,
// parents that changed, idle updates. The zero value is ready. It is not safe for concurrent use.
type Judge struct {
	// Tools tells the judge what is particular to each tool. Without it a run's place is only its directory, and no
	// stalled update counts as [Update.Unattended] while it has a provider.
	Tools Tools

	runs     *runs.Memory
	updates  updates.Memory
	activity verdict.Activities
	cores    coreMeter
	writes   writeMeter
	// last is the latest look that a signal may follow, or nil.
	last *look
	// followed is nil if the next call of Follow has nothing to build on.
	followed *followed
}

// look is what one look has read and decided.
type look struct {
	Options
	policy    *Policy
	table     *table.Table
	view      *runs.View
	decisions verdict.Decisions
	cores     coreMeter
	writes    writeMeter

	lastAddresses  []rules.Address
	lastAddressMap map[string]string
}

// Look judges every process that the policy's rules match, every member of a run, and every running update.
func (j *Judge) Look(p *Policy, snapshot *scan.Snapshot, options Options) Findings {
	return j.look(p, snapshot, options, nil)
}

// LookAt judges the named runs alone, and reads no more than that needs. Their verdicts are those that Look would give.
func (j *Judge) LookAt(p *Policy, snapshot *scan.Snapshot, options Options, runIDs ...string) Findings {
	return j.look(p, snapshot, options, append([]string{}, runIDs...))
}

// look judges the named runs, or all of them if runIDs is nil.
func (j *Judge) look(p *Policy, facts table.Facts, options Options, runIDs []string) Findings {
	j.Outdate(runIDs)
	var focus []runs.ID
	if runIDs != nil {
		focus = make([]runs.ID, len(runIDs))
		for i, id := range runIDs {
			focus[i] = runs.ID(id)
		}
	}
	l := j.read(p, facts, options, focus)
	j.decide(l, focus)
	j.last = l
	if focus != nil {
		return l.list(nil, focus)
	}
	return l.list(j.assessUpdates(l, nil), nil)
}

// read begins a look at the runs in focus, or at all of them if that is nil. It places each process in its run.
func (j *Judge) read(p *Policy, facts table.Facts, options Options, focus []runs.ID) *look {
	j.last = nil // Otherwise two looks would be in memory at once.
	watched := facts.Watched()
	if options.Descendants {
		watched = nil
	}
	j.memory().Expire(options.Time)
	request := j.runs.Request(&p.rules, watched, focus)
	request.Job = options.Job
	request.Descendants = options.Descendants
	if options.Explain > 0 {
		request.PIDs = append(request.PIDs, options.Explain)
	}
	l := &look{Options: options, policy: p, table: table.Read(facts, &p.rules, request)}
	l.view = j.runs.Advance(l.table, options.Time, options.Descendants, j.locator())
	return l
}

// decide gives the verdicts of a look, and remembers what it has shown of the runs in focus.
func (j *Judge) decide(l *look, focus []runs.ID) {
	l.decisions = verdict.Decide(verdict.Input{
		Table:         l.table,
		View:          l.view,
		Grace:         l.policy.Grace,
		CommandExited: l.Descendants && l.CommandExited,
		Describe:      l.Describe,
		Explain:       l.Explain,
		Now:           l.Now,
		Activity:      j.activity,
		Force:         l.Force,
	})
	j.runs.Commit(l.view, l.table, focus, l.decisions.Outcomes(), l.decisions.Crashes, l.Now)

	// Only a look at every run knows which processes have gone.
	seesAll := focus == nil
	if seesAll || j.activity == nil {
		j.activity = l.decisions.Activity
	} else {
		for _, p := range l.table.Processes {
			delete(j.activity, p.ID) // The look may have forgotten it on purpose.
		}
		maps.Copy(j.activity, l.decisions.Activity)
	}
	j.cores = j.cores.measure(l, seesAll)
	j.writes = j.writes.measure(l, seesAll)
	l.cores = j.cores
	l.writes = j.writes
}

func (j *Judge) memory() *runs.Memory {
	if j.runs == nil {
		j.runs = runs.NewMemory()
	}
	return j.runs
}

// Condemn tells the judge that the trees of these owners are about to be signalled, as the latest Look or LookAt allows. From
// then on their adoption and pipes count as proved, and it finds the children that they fork on their way out. Ports
// and guards are still checked at every look.
func (j *Judge) Condemn(owners []proc.ID) {
	l := j.last
	if l == nil {
		return
	}
	chosen := make(map[proc.ID]bool, len(owners))
	for _, owner := range owners {
		chosen[owner] = true
	}
	var victims []*table.Process
	for _, p := range l.table.Processes {
		d := l.decisions.Of[p]
		if d != nil && d.Verdict == verdict.Orphaned && chosen[d.Owner] {
			victims = append(victims, p)
		}
	}
	j.runs.Condemn(l.table, victims, l.decisions.Outcomes(), l.decisions.Crashes, l.Now+l.policy.TermTimeout+groupWatch)
}

// NoteSignalled tells the judge that a process has had SIGTERM. What it does on its way out does not count as work.
func (j *Judge) NoteSignalled(id proc.ID) { j.activity.NoteEnding(id) }

// NoteKilled tells the judge that the kernel says that this signal killed the engine of the run, which is a crash.
func (j *Judge) NoteKilled(p *Policy, runID string, signal int) {
	j.memory().NoteKilled(&p.rules, runs.ID(runID), "that command was killed by signal "+strconv.Itoa(signal))
	j.Outdate([]string{runID})
}

// Records returns the stored form of each run that has changed since the previous call, by its ID. It is nil for a run
// that is over.
func (j *Judge) Records() (map[string][]byte, error) { return j.memory().Changes() }

// Restore takes up a run that Records gave, before the first look. It must come from this boot and PID namespace, and
// from a place that nobody else can write to: a record can make a process an orphan. age is the time since a look last
// bore the record out. After three minutes, it no longer shows which children of a running run are attached.
func (j *Judge) Restore(record []byte, age time.Duration) error {
	return j.memory().Restore(record, age)
}
