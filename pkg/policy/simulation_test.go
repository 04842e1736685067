package policy

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Simulation is a generated host that signals have an effect on. It is exported for the test that drives it together
// with the life cycle, which this package cannot import.
type Simulation struct {
	*history
	configs []*Policy
	records map[string][]byte // the state folder
	// deaf processes ignore SIGTERM, and forking ones start a child on their way out.
	deaf, forking map[proc.ID]bool
	// apart holds the processes that were set apart on purpose, with the reason.
	apart map[*row]string
}

const jobRule = "{name: job, match: [{program: job}], "

// NewSimulation returns the host of a seed, with one live update.
func NewSimulation(t *testing.T, seed int) *Simulation {
	s := &Simulation{records: map[string][]byte{}, deaf: map[proc.ID]bool{}, forking: map[proc.ID]bool{}, apart: map[*row]string{}}
	for _, config := range []string{
		"rules: [" + jobRule + "proof: {pipes: closed}, action: terminate}]",
		"rules: [" + jobRule + "proof: {pipes: {lost: [stdout]}}, action: terminate, grace: 30s}, {name: terraform-provider, action: terminate}]",
		"rules: [" + jobRule + "action: report}, {name: pulumi-provider, grace: 1m}]\n" + protectProd,
		"rules: [{name: terraform-provider, action: terminate}]\nprotect: [{rule: pulumi-provider}]\nmax_kills_per_minute: 3",
	} {
		s.configs = append(s.configs, parseOrFail(t, config))
	}
	s.history = newHistory(t, s.configs, seed)
	return s
}

// Random is the source of every choice.
func (s *Simulation) Random() *rand.Rand { return s.random }

// Policy returns the policy in force.
func (s *Simulation) Policy() *Policy { return s.policy }

// Pass lets time go by.
func (s *Simulation) Pass(span time.Duration) time.Duration {
	s.options.Now += span
	s.age(span)
	s.write()
	return s.options.Now
}

// Happen changes the host in one way.
func (s *Simulation) Happen() {
	shell, member := pick(s.history, s.shells...), s.anyMember()
	switch s.random.IntN(20) {
	case 0:
		launcher := s.spawn(shell, "launcher")
		s.spawn(s.plugin(launcher, "job"), "worker")
		s.end(pick(s.history, launcher, shell))
	case 1:
		logger := s.spawn(member, "logger")
		logger.IgnoresHangup, logger.streams = true, [3]proc.Stream{}
		s.apart[logger] = "runs under nohup"
	case 2:
		s.apart[s.spawn(member, "tofu", "apply")] = "is an engine"
	case 3:
		s.deaf[member.ID] = true
	case 4:
		s.forking[member.ID] = true
	case 5:
		s.end(pick(s.history, s.deployments...).program)
	default:
		s.event()
	}
}

// Reload changes the policy.
func (s *Simulation) Reload() { s.policy = pick(s.history, s.configs...) }

// BreakAFact makes one of the facts that were read so far unreadable, until Mend.
func (s *Simulation) BreakAFact() {
	asked := slices.SortedFunc(maps.Keys(s.asked), compareFacts)
	if len(asked) > 0 {
		s.broken[pick(s.history, asked...)] = errBroken
	}
}

// Mend makes every fact readable.
func (s *Simulation) Mend() { clear(s.broken) }

// Look is the daemon's look at the given runs, or at all.
func (s *Simulation) Look(runs ...string) Findings {
	findings := s.lookWith(&s.judge, runs)
	if runs == nil {
		s.findings = findings
	}
	s.save()
	return findings
}

// Scan is the look of `reaperd scan`, which knows only the records.
func (s *Simulation) Scan() Findings { return s.lookWith(s.restored(), nil) }

// Restart loses all that is not in the records.
func (s *Simulation) Restart() { s.judge = *s.restored() }

// Condemn does what the loop does just before it signals.
func (s *Simulation) Condemn(owners []proc.ID) {
	s.judge.Condemn(owners)
	s.save()
}

func (s *Simulation) save() {
	changes, err := s.judge.Records()
	if err != nil {
		s.t.Fatal(err)
	}
	maps.Copy(s.records, changes)
	maps.DeleteFunc(s.records, func(_ string, record []byte) bool { return record == nil })
}

func (s *Simulation) restored() *Judge {
	judge := new(Judge)
	for _, id := range slices.Sorted(maps.Keys(s.records)) {
		if err := judge.Restore(s.records[id], 0); err != nil {
			s.t.Fatalf("restore %s: %v", s.records[id], err)
		}
	}
	return judge
}

// UsedTwice reports whether two updates had the address. Their runs can pass for one if the later engine was not seen.
func (s *Simulation) UsedTwice(address string) bool {
	names := func(d deployment) bool { return slices.Contains(d.provider.args, address) }
	first := slices.IndexFunc(s.deployments, names)
	return first >= 0 && slices.ContainsFunc(s.deployments[first+1:], names)
}

// Alive reports whether the process still runs.
func (s *Simulation) Alive(id proc.ID) bool {
	r := s.rows[id.PID]
	return r != nil && r.ID == id && s.alive(r)
}

// Deliver gives a process its signal.
func (s *Simulation) Deliver(id proc.ID, signal kill.Signal) {
	r := s.rows[id.PID]
	s.judge.NoteSignalled(id)
	if signal == kill.Term && s.forking[id] {
		s.spawn(r, "cleanup")
	}
	if signal == kill.Kill || !s.deaf[id] {
		s.kill(r)
	}
}

// WhyUntouchable says from the generator's own records why a process must not be signalled, if it must not.
func (s *Simulation) WhyUntouchable(id proc.ID) string {
	r := s.rows[id.PID]
	switch {
	case r.traced:
		return "is being debugged"
	case r.env[optOutVariable] != "" && (!s.macOS || r.args[0] != "/bin/sh"): // whose environment is withheld
		return "opted out"
	case s.apart[r] != "":
		return s.apart[r]
	}
	for other, why := range s.apart {
		if why == "is an engine" && s.alive(other) && (s.isAbove(r, other) || s.isAbove(other, r)) {
			return "is above or below tofu"
		}
	}
	for _, d := range s.deployments {
		isProvider := r == d.provider || r == d.wrapper || r == d.dynamic
		passesForAnother := d.cli.args[0] == "deployer" && slices.ContainsFunc(d.provider.args, func(arg string) bool {
			return strings.HasPrefix(arg, "127.0.0.1:") && s.UsedTwice(arg)
		})
		switch {
		case s.policy == s.configs[2] && slices.Contains(d.members(), r) && slices.Contains(d.program.args, "prod") && !passesForAnother:
			return "belongs to a protected stack"
		case s.policy == s.configs[3] && isProvider:
			return "is a protected provider"
		}
	}
	return s.untouchable()[id.PID]
}

func (s *Simulation) isAbove(ancestor, r *row) bool {
	for above := s.rows[r.PPID]; above != nil; above = s.rows[above.PPID] {
		if above == ancestor {
			return true
		}
	}
	return false
}

func (s *Simulation) String() string { return fmt.Sprintf("at %s:\n%s", s.options.Now, s.world) }
