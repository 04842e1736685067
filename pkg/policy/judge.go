package policy

import (
	"iter"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/reaperd/reaperd/pkg/scan"
)

// facts is [scan.Snapshot], as an interface so that tests can judge tables that they made up.
type facts interface {
	Self() int
	Watched() []int
	Process(pid int) (scan.Process, error)
	Args(pid int) ([]string, error)
	Env(pid int, names []string) (map[string]string, error)
	Directory(pid int) (string, error)
	UserName(uid uint32) (string, error)
	Traced(pid int) (bool, error)
	Network(pid int) (uint64, error)
	Children(pid int) ([]int, error)
	Group(pgid int) ([]int, error)
	Streams(pid int) ([3]scan.Stream, error)
	Sockets(pid int) ([]scan.Socket, error)
	Listeners(pid int, address netip.AddrPort, mayDial bool) ([]scan.Socket, error)
	Holders(end scan.End, near int) iter.Seq2[int, error]
}

// Options adjust one look. Describe and Explain add evidence, and change no verdict.
type Options struct {
	// Now is how long the caller has been watching, without the time that it slept. Stalls are measured by it.
	Now time.Duration
	// Describe also finds out who holds the engine port of each live process.
	Describe bool
	// Explain names a pid for which every condition is checked, and not only those up to the first that fails.
	Explain int
}

// Judge gives verdicts, and remembers from one look to the next what a single look cannot show: parents that changed,
// trees whose root has gone, idle updates. The zero value is ready. It is not safe for concurrent use.
type Judge struct {
	memories map[int]*memory
	idleness map[scan.ID]*idleness
	endings  []*tree
	last     *look
}

// memory is what earlier looks learnt about one process.
type memory struct {
	process     scan.Process
	firstParent int
	rule        string
	matched     bool
	executable  string
	labels      labels
	directory   string
	network     uint64
	tree        *tree

	cores   float64
	sampled scan.Process // where the next measure of cores starts
}

// look is the work of one call of Look.
type look struct {
	Options
	judge  *Judge
	policy *Policy
	facts  facts

	nodes    map[int]*node
	subjects []*node // those that match a rule
	clis     []*node
	unread   []*node // those that might match a rule, or whose engine is not known for certain
	strays   map[int]*tree
	circles  map[scan.ID]*circle
	peers    map[engineKey][]labels
	shelters map[*node]*node // from each ancestor of a CLI or of reaperd, to that process
}

// Look judges every process that the policy's rules match, with its descendants, and every running update.
func (j *Judge) Look(p *Policy, snapshot *scan.Snapshot, options Options) Findings {
	return j.look(p, snapshot, options)
}

func (j *Judge) look(p *Policy, f facts, options Options) Findings {
	l := &look{
		Options: options, judge: j, policy: p, facts: f,
		nodes: make(map[int]*node, len(j.memories)), circles: map[scan.ID]*circle{},
	}
	j.last = l

	pids := slices.AppendSeq(slices.Clone(f.Watched()), maps.Keys(j.memories))
	if options.Explain > 0 {
		pids = append(pids, options.Explain)
	}
	slices.Sort(pids)
	var start []*node
	for _, pid := range slices.Compact(pids) {
		n := l.node(pid)
		start = append(start, n)
		if n.cli {
			l.clis = append(l.clis, n)
		} else if n.match != nil {
			l.subjects = append(l.subjects, n)
		}
		if n.err != nil && (pid != options.Explain || n.match != nil) {
			l.unread = append(l.unread, n)
		}
	}
	l.groupPeers()
	start = append(start, l.findStrays()...)

	findings := l.list(start)
	l.remember()
	return findings
}

func (l *look) remember() {
	memories := make(map[int]*memory, len(l.judge.memories))
	for pid, n := range l.nodes {
		switch {
		case n.listed:
			n.memory.process = n.Process
			memories[pid] = n.memory
		case n.exiting && n.known:
			memories[pid] = n.memory // it may be a zombie next, with nothing else to know it by
		}
	}
	l.judge.memories = memories
	l.keepEndings()
}
