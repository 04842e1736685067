package policy

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

var seeds = flag.Int("seeds", 150, "how many process tables the property tests generate")

const looksPerHistory = 4

// history is a generated run of a host. What happens in it depends on the seed alone, never on a verdict, so that it
// can be played again with one fact unreadable.
type history struct {
	*world
	random      *rand.Rand
	shells      []*row
	deployments []deployment
	// byHand processes never had an owner to lose.
	byHand []*row
	// engaged holds the children that work or are shared, with the reason, for as long as they live.
	engaged map[*row]string
	// writers add to a file whenever time passes.
	writers []*row
	// needs holds, for some engaged children, the process that they cannot do without.
	needs map[*row]*row
}

func pick[T any](h *history, choices ...T) T { return choices[h.random.IntN(len(choices))] }

func (h *history) alive(r *row) bool { return h.rows[r.PID] == r && r.State != proc.Zombie }

// anyOf returns a running process, or else a shell.
func (h *history) anyOf(rows ...*row) *row {
	if r := pick(h, rows...); h.alive(r) {
		return r
	}
	return pick(h, h.shells...)
}

func (h *history) anyMember() *row { return h.anyOf(pick(h, h.deployments...).members()...) }

func (h *history) taken(r *row, port int) bool {
	return len(h.pids(func(other *row) bool {
		return other.network == r.network && slices.ContainsFunc(other.sockets, func(s proc.Socket) bool {
			return s.Listening && int(s.Local.Port()) == port
		})
	})) > 0
}

// freePort draws from few numbers, so that the ports of crashed updates are used again.
func (h *history) freePort(r *row) int {
	port := pick(h, 41000, 41010)
	for h.taken(r, port) {
		port += 10
	}
	return port
}

func (h *history) startUpdate(parent *row) {
	d := h.deploy(parent, h.freePort(parent), pick(h, "dev", "dev", "prod"))
	if h.random.IntN(6) == 0 {
		d.cli.exec("deployer")
	}
	h.deployments = append(h.deployments, d)
}

func (h *history) end(r *row) {
	if !h.alive(r) || slices.Contains(h.shells, r) {
		return
	}
	adopter := h.rows[r.PPID]
	children := h.pids(func(child *row) bool { return child.PPID == r.PID })
	h.kill(r)
	switch h.random.IntN(6) {
	case 0:
		h.rows[r.PID] = r
		h.linger(r)
	case 1: // the parent is a subreaper that nobody named
		for _, child := range children {
			h.rows[child].PPID = adopter.PID
		}
	}
}

func (h *history) startByHand(shell *row) {
	args := pick(h, []string{"pulumi-resource-debug"}, []string{"pulumi-resource-debug", engineAt}, []string{"vim", runScript})
	r := h.spawn(shell, args...).setpgid()
	r.streams = pick(h, r.streams, [3]proc.Stream{})
	if h.random.IntN(2) == 0 {
		h.pipe(r, shell, 1, 2)
	}
	r.PPID = pick(h, 1, r.PPID)
	h.byHand = append(h.byHand, r)
}

// startEngaged gives a member a child that works, or that somebody else uses.
func (h *history) startEngaged(shell *row) {
	d := pick(h, h.deployments...)
	parent := h.anyOf(d.program, d.provider, d.dynamic)
	child := h.spawn(parent, "engaged")
	child.streams = [3]proc.Stream{}
	switch h.random.IntN(5) {
	case 0:
		h.connect(child, nil, "192.0.2.1:5432")
		h.pipe(child, parent, 1, 2)
		h.engaged[child], h.needs[child] = "has a connection to a database", parent
	case 1:
		child.written = 1
		h.engaged[child], h.writers = "writes to a file", append(h.writers, child)
	case 2:
		address := loopback(20000 + child.PID)
		tunnel := h.spawn(parent, "kubectl", "port-forward")
		h.listen(tunnel, address)
		h.connect(child, tunnel, address)
		h.engaged[child], h.needs[child] = "works through a tunnel", tunnel
	case 3:
		address := loopback(20000 + child.PID)
		h.listen(child, address)
		h.connect(shell, h.spawn(child, "backend").setsid(), address)
		h.engaged[child] = "is a server whose child has a client"
	case 4:
		h.pipe(child, shell, 0)
		h.engaged[child] = "reads from a process that stays"
	}
}

func (h *history) write() {
	for _, writer := range h.writers {
		writer.written++
	}
}

func (h *history) event() {
	shell, member := pick(h, h.shells...), h.anyMember()
	switch h.random.IntN(16) {
	case 0:
		h.startUpdate(shell)
	case 1:
		h.startUpdate(member)
	case 2, 3, 4:
		h.end(pick(h, h.deployments...).cli)
	case 5:
		h.end(pick(h, h.deployments...).host)
	case 6:
		h.end(member)
	case 7:
		h.startByHand(shell)
	case 8:
		h.listen(h.spawn(shell, "nginx").setpgid(), fmt.Sprintf("[::]:%d", h.freePort(shell)))
	case 9:
		h.spawn(member, pick(h, []string{"cleanup"}, member.args)...)
		h.end(pick(h, member, shell))
	case 10:
		child := h.spawn(member, pick(h, []string{"worker"}, []string{"node", "--inspect", "app.js"})...)
		pick(h, child.setsid, child.setpgid, func() *row { return child.as(bob) })()
	case 11:
		h.plugin(h.spawn(member, "tini", "-s"), pick(h, []string{"terraform-provider-disk"}, []string{"pulumi-resource-old", "127.0.0.1:9"})...)
	case 12:
		pick(h,
			func() { member.traced = true },
			func() { member.env[optOutVariable] = "1" },
			func() { h.connectUnix(shell, member, "/run/app.sock") },
		)()
	case 13:
		member.State = proc.Stopped
	case 14, 15:
		h.startEngaged(shell)
	}
}

func newHistory(t *testing.T, policies []*Policy, seed int) *history {
	h := &history{random: rand.New(rand.NewPCG(uint64(seed), 0)), engaged: map[*row]string{}, needs: map[*row]*row{}}
	h.world = &world{host: newHost(pick(h, policies...)), t: t}
	h.macOS = h.random.IntN(5) == 0
	h.shells = []*row{h.login(alice), h.login(alice), h.login(bob)}
	if !h.macOS {
		h.shells = append(h.shells, h.container("bash"))
	}
	h.startUpdate(h.shells[0])
	return h
}

func compareFacts(a, b fact) int {
	return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.method, b.method))
}

// play runs the history of a seed. It calls around with a function that takes each look.
func play(t *testing.T, policies []*Policy, seed int, around func(h *history, number int, look func())) {
	h := newHistory(t, policies, seed)
	for number := range looksPerHistory {
		for range 2 + h.random.IntN(4) {
			h.event()
		}
		around(h, number, func() {
			h.write()
			h.look()
			if number > 0 {
				h.condemn(slices.Collect(maps.Values(h.rows))...)
			}
		})
	}
}

func generatedPolicies(t *testing.T) []*Policy {
	return []*Policy{
		Default(), Default(), parseOrFail(t, protectProd), parseOrFail(t, "only: [{user: alice, path: /srv}, {stack: dev}]"),
	}
}

func (h *history) victims() []int {
	verdicts := h.verdicts()
	return h.pids(func(r *row) bool { return verdicts[r.PID] == verdict.Orphaned })
}

// untouchable works out from the generator's own records what must not be signalled.
func (h *history) untouchable() map[int]string {
	reasons := map[int]string{1: "is pid 1", h.self: "is reaperd"}
	for _, r := range append(slices.Clone(h.byHand), h.shells...) {
		reasons[r.PID] = "was started by hand"
	}
	for child, reason := range h.engaged {
		reasons[child.PID] = reason
		if needed := h.needs[child]; needed != nil && h.alive(child) {
			reasons[needed.PID] = "is needed by a child that " + reason
		}
	}
	for _, d := range h.deployments {
		if !h.alive(d.cli) {
			continue
		}
		reasons[d.cli.PID] = "is an engine"
		// An engine under another name is known only by its address, and so only the processes that name it are.
		named := d.cli.Name == "pulumi"
		for _, r := range d.members() {
			if r != d.esbuild || (h.alive(d.program) && r.PPID == d.program.PID) {
				reasons[r.PID] = "was started by a live update"
			}
		}
		for _, r := range h.rows {
			for above := r; named && above != nil; above = h.rows[above.PPID] {
				if above == d.cli {
					reasons[r.PID] = "is below a CLI"
				}
			}
		}
		for above := h.rows[d.cli.PPID]; named && above != nil; above = h.rows[above.PPID] {
			reasons[above.PID] = "is above a CLI"
		}
	}
	return reasons
}

func TestNothingLiveWorkingOrSharedIsEverOrphaned(t *testing.T) {
	policies := generatedPolicies(t)
	victims, beside := map[string]int{}, 0
	sparedAlone := map[string]bool{} // the reasons for which a child was spared by nothing but the guards for work and use
	for seed := range *seeds * 4 {
		play(t, policies, seed, func(h *history, number int, look func()) {
			look()
			for child, reason := range h.engaged {
				if guard := firstObjection(h.finding(child).Conditions); guard == "not-working" || guard == "not-in-use" {
					sparedAlone[reason] = true
				}
			}
			untouchable := h.untouchable()
			for _, pid := range h.victims() {
				if reason := untouchable[pid]; reason != "" {
					t.Fatalf("seed %d, look %d: %d is orphaned, but it %s:\n%s", seed, number, pid, reason, h)
				}
				victims[h.rows[pid].Name]++
				beside += min(1, len(h.findings.Updates))
			}
		})
	}
	for _, name := range []string{"pulumi-language", "pulumi-resource", "node", "sh", "esbuild", "cleanup", "terraform-provi"} {
		if victims[name] == 0 {
			t.Errorf("no %s was ever a victim, so the tables prove too little: %v", name, victims)
		}
	}
	if len(sparedAlone) < 5 {
		t.Errorf("only these children ever depended on the guards for work and use: %v", sparedAlone)
	}
	if beside < *seeds {
		t.Errorf("only %d victims ran beside a live update", beside)
	}
	t.Logf("victims: %v, of which %d beside a live update", victims, beside)
}

func TestUnreadableFactAddsNoVictim(t *testing.T) {
	policies := generatedPolicies(t)
	replays, saved := 0, 0
	for seed := range *seeds / 15 {
		var victims [looksPerHistory][]int
		var asked map[fact]bool
		// A tree that is spared after all is forgotten, while one in doubt is kept. So after the look in which a victim
		// is reprieved, a doubt in that look may rightly find members that have been forgotten here.
		reprieve := looksPerHistory
		play(t, policies, seed, func(h *history, number int, look func()) {
			look()
			victims[number], asked = h.victims(), h.asked
			if number > 0 && slices.ContainsFunc(victims[number-1], func(pid int) bool {
				return h.rows[pid] != nil && h.alive(h.rows[pid]) && !slices.Contains(victims[number], pid)
			}) {
				reprieve = min(reprieve, number)
			}
		})
		for i, unreadable := range slices.SortedFunc(maps.Keys(asked), compareFacts) {
			// It fails in one look, or in all of them.
			failure, when := []error{errBroken, proc.ErrDenied}[(seed+i)%2], (seed+i)%(looksPerHistory+1)
			replays++
			play(t, policies, seed, func(h *history, number int, look func()) {
				if clear(h.broken); when == number || when == looksPerHistory {
					h.broken[unreadable] = failure
				}
				look()
				now, untouchable := h.victims(), h.untouchable()
				sameMemory := number <= reprieve || when == number
				saved += len(victims[number]) - len(now)
				for _, pid := range now {
					if untouchable[pid] != "" || (sameMemory && !slices.Contains(victims[number], pid)) {
						t.Fatalf("seed %d, look %d: %d is a victim only when %v gives %q (look %d):\n%s", seed, number, pid, unreadable, failure, when, h)
					}
				}
			})
		}
	}
	if saved == 0 {
		t.Error("no unreadable fact ever mattered")
	}
	t.Logf("%d replays spared %d victims", replays, saved)
}

func TestDescribeAndExplainChangeNoVerdict(t *testing.T) {
	policies := generatedPolicies(t)
	for seed := range *seeds {
		var plain [looksPerHistory]map[int]verdict.Verdict
		play(t, policies, seed, func(h *history, number int, look func()) {
			look()
			plain[number] = h.verdicts()
		})
		choice := rand.New(rand.NewPCG(uint64(seed), 1))
		play(t, policies, seed, func(h *history, number int, look func()) {
			h.options.Describe, h.options.Explain = choice.IntN(2) == 0, 1+choice.IntN(h.lastPID)
			look()
			if !maps.Equal(h.verdicts(), plain[number]) {
				t.Fatalf("seed %d, look %d: without %+v the verdicts are %v:\n%s", seed, number, h.options, plain[number], h)
			}
		})
	}
}
