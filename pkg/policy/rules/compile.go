package rules

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"gopkg.in/yaml.v3"
)

// maxRules limits the number of series in each metric, and the work done for each process.
const maxRules = 200

var defaults = Settings{
	Interval:          5 * time.Second,
	Grace:             10 * time.Second,
	TermTimeout:       5 * time.Second,
	MaxKillsPerMinute: 300,
	Listen:            "127.0.0.1:7327",
	LogLevel:          slog.LevelInfo,
	StalledAfter:      10 * time.Minute,
	StalledAction:     Report,
	NotifyDesktop:     "auto",
}

// Default returns what holds when there is no file.
func Default() (Settings, *Set) {
	settings, set, err := Parse(nil, nil)
	if err != nil {
		panic("the packs are wrong: " + err.Error())
	}
	return settings, set
}

// Parse reads a configuration file over the defaults. An error names the line, the key and the cause.
//
// The kernel reports a working directory with its symbolic links resolved, but a path in a selector may contain links.
// So Parse calls resolve, unless it is nil, with the literal directory at the start of each path glob. resolve must
// return that directory with its links resolved.
func Parse(data []byte, resolve func(dir string) string) (Settings, *Set, error) {
	file := fileOf(defaults)
	found, err := decode(data, &file)
	if err != nil {
		return Settings{}, nil, err
	}
	set, err := file.compile(resolve)
	if mistake, ok := errors.AsType[keyError](err); ok {
		return Settings{}, nil, errorOnLine(found[mistake.path], err)
	}
	return file.settings(), set, err
}

func (f *configFile) settings() Settings {
	return Settings{
		Interval:          time.Duration(f.Interval),
		Grace:             time.Duration(f.Grace),
		TermTimeout:       time.Duration(f.TermTimeout),
		DryRun:            bool(f.DryRun),
		MaxKillsPerMinute: int(f.MaxKillsPerMinute),
		Listen:            string(f.Listen),
		WebConfigFile:     string(f.Web.ConfigFile),
		WebPublicStatus:   bool(f.Web.PublicStatus),
		LogLevel:          slog.Level(f.Log.Level),
		LogJSON:           f.Log.Format == "json",
		StateDir:          string(f.StateDir),
		StalledAfter:      time.Duration(f.Stalled.After),
		StalledAction:     Action(f.Stalled.Action),
		NotifyDesktop:     string(f.Notify.Desktop),
	}
}

func (f *configFile) compile(resolve func(string) string) (*Set, error) {
	s := &Set{Adopters: globsOf(f.Adopters)}
	if len(f.Notify.Command) > 0 {
		s.NotifyCommand = f.Notify.Command
		if s.NotifyCommand[0] == "" {
			return nil, errorAt("notify.command", "the first word names the program, and cannot be empty")
		}
	}
	if f.Only != nil && len(f.Only) == 0 {
		return nil, errorAt("only", "an empty list could mean everything or nothing: "+
			"remove the key to cover every process, or set dry_run: true to signal none")
	}
	for _, name := range slices.Sorted(maps.Keys(f.Packs)) {
		s.packActions = f.Packs
		if !slices.Contains(PackNames(), name) {
			return nil, errorAt("packs."+name, "unknown pack; %s", suggestOrList(name, PackNames()))
		}
	}
	var err error
	s.Rules, err = f.compileRules()
	if err != nil {
		return nil, err
	}
	s.indexMatchers()
	s.Protect, err = compileSelectors("protect", f.Protect, s.Names(), resolve)
	if err != nil {
		return nil, err
	}
	s.Only, err = compileSelectors("only", f.Only, s.Names(), resolve)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// compileRules applies the file's `packs` and `rules` keys to the built-in rules, and returns them in the order in
// which they are tried.
func (f *configFile) compileRules() ([]*Rule, error) {
	if len(f.Rules) > maxRules {
		return nil, errorAt("rules", "more than %d rules", maxRules)
	}
	all := &Set{Rules: packRules(f.Packs)}
	builtInNames := all.Names()
	for i := range f.Rules {
		given := &f.Rules[i]
		path := fmt.Sprintf("rules[%d]", i)
		if err := given.check(path); err != nil {
			return nil, err
		}
		r := all.Named(string(given.Name))
		switch {
		case r != nil && r.given != nil:
			first := slices.IndexFunc(f.Rules, func(other ruleSpec) bool { return other.Name == given.Name })
			return nil, errorAt(path, "the rule %q is already given, as rules[%d]", given.Name, first)
		case r == nil && given.Match == nil:
			return nil, errorAt(path, "a new rule needs a `match`, and %q is not a built-in rule; %s",
				given.Name, suggestOrList(string(given.Name), builtInNames))
		case r == nil || (!r.core && given.Match != nil):
			// A user's rule with its own match inherits nothing, so a later release's pack that happens to use its name
			// cannot change it.
			all.Rules = slices.DeleteFunc(all.Rules, func(other *Rule) bool { return other == r })
			r = &Rule{Display: string(given.Name), spec: ruleSpec{Action: ruleAction(Report)}}
			all.Rules = append(all.Rules, r)
		}
		if given.Match != nil && r.Lost != nil {
			// A pack's choice of streams is safe only with its own match, so another match gets the stricter proof.
			proof := *r.spec.Proof
			proof.Pipes = &pipesSpec{closed: true}
			r.spec.Proof = &proof
		}
		r.given = given
		r.Advisory = false
		if err := r.compile(given.withDefaultsFrom(r.spec), path); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(all.Rules, func(a, b *Rule) int { return a.rank() - b.rank() })
	return all.Rules, nil
}

// rank orders the rules: the core rules first, then the user's, then the other rules of the packs.
func (r *Rule) rank() int {
	switch {
	case r.core:
		return 0
	case r.Pack == "":
		return 1
	default:
		return 2
	}
}

// withDefaultsFrom returns the spec with each key that it leaves out taken from base. A key that it gives replaces base's entirely.
func (spec ruleSpec) withDefaultsFrom(base ruleSpec) ruleSpec {
	if spec.Match == nil {
		spec.Match = base.Match
	}
	spec.Arguments = cmp.Or(spec.Arguments, base.Arguments)
	spec.Proof = cmp.Or(spec.Proof, base.Proof)
	spec.Project = cmp.Or(spec.Project, base.Project)
	spec.Stack = cmp.Or(spec.Stack, base.Stack)
	spec.Action = cmp.Or(spec.Action, base.Action)
	spec.Grace = cmp.Or(spec.Grace, base.Grace)
	return spec
}

// compile sets the rule's fields from a spec, and refuses a rule that would terminate without the right to.
func (r *Rule) compile(spec ruleSpec, path string) error {
	spec.Proof = cmp.Or(spec.Proof, &proofSpec{})
	r.spec = spec
	r.Name = string(spec.Name)
	r.Action = Action(spec.Action)
	r.Grace = (*time.Duration)(spec.Grace)
	r.Ports = len(spec.Proof.Ports) > 0
	r.NoListeners = spec.Proof.Listeners != ""
	r.PipesClosed = false
	r.Lost = nil
	r.matchers = compileMatchers(spec.Match)
	pipes := spec.Proof.Pipes
	if pipes != nil {
		r.PipesClosed = pipes.closed
		for _, fd := range pipes.Lost {
			r.Lost = append(r.Lost, int(fd))
		}
	}
	switch {
	case r.Action == Terminate && r.ReportOnly:
		return errorAt(path, "the rule %q cannot be set to terminate, because what it finds may still be in use", r.Name)
	case r.Action == Terminate && !r.HasProof():
		return errorAt(path, "the rule %q would end processes without a proof. Having lost its parent is not enough, because every daemon has. "+
			"Add proof.ports or proof.pipes, or set action to report", r.Name)
	}
	spec.Name = ""
	spec.Action = ""
	spec.Grace = nil
	spec.Arguments = cmp.Or(spec.Arguments, &argumentsSpec{})
	text, err := yaml.Marshal(spec)
	digest := sha256.Sum256(text)
	r.Basis = hex.EncodeToString(digest[:8])
	return err
}
