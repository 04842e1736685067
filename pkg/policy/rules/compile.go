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

// maxRules bounds the series of each metric, and the work for each process.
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
// A working directory never holds a symbolic link, but a path selector may. So resolve, unless it is nil, is given
// the literal directory with which each path glob starts, and returns it with its links resolved.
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
		Interval: time.Duration(f.Interval), Grace: time.Duration(f.Grace), TermTimeout: time.Duration(f.TermTimeout),
		DryRun: bool(f.DryRun), MaxKillsPerMinute: int(f.MaxKillsPerMinute), Listen: string(f.Listen),
		WebConfigFile: string(f.Web.ConfigFile), WebPublicStatus: bool(f.Web.PublicStatus),
		LogLevel: slog.Level(f.Log.Level), LogJSON: f.Log.Format == "json", StateDir: string(f.StateDir),
		StalledAfter: time.Duration(f.Stalled.After), StalledAction: Action(f.Stalled.Action),
		NotifyDesktop: string(f.Notify.Desktop),
	}
}

func (f *configFile) compile(resolve func(string) string) (*Set, error) {
	s := &Set{Adopters: globsOf(f.Adopters)}
	if len(f.Notify.Command) > 0 {
		if s.NotifyCommand = f.Notify.Command; s.NotifyCommand[0] == "" {
			return nil, errorAt("notify.command", "the first word names the program, and cannot be empty")
		}
	}
	if f.Only != nil && len(f.Only) == 0 {
		return nil, errorAt("only", "an empty list could mean everything or nothing: "+
			"remove the key to cover every process, or set dry_run to signal none")
	}
	for _, name := range slices.Sorted(maps.Keys(f.Packs)) {
		if s.packActions = f.Packs; !slices.Contains(PackNames(), name) {
			return nil, errorAt("packs."+name, "unknown pack; %s", suggestOrList(name, PackNames()))
		}
	}
	var err error
	if s.Rules, err = f.compileRules(); err != nil {
		return nil, err
	}
	s.indexMatchers()
	if s.Protect, err = compileSelectors("protect", f.Protect, s.Names(), resolve); err != nil {
		return nil, err
	}
	if s.Only, err = compileSelectors("only", f.Only, s.Names(), resolve); err != nil {
		return nil, err
	}
	return s, nil
}

// compileRules lays the file's packs and rules over the built-in ones.
func (f *configFile) compileRules() ([]*Rule, error) {
	if len(f.Rules) > maxRules {
		return nil, errorAt("rules", "more than %d rules", maxRules)
	}
	all := &Set{Rules: packRules(f.Packs)}
	builtInNames := all.Names()
	for i := range f.Rules {
		given, path := &f.Rules[i], fmt.Sprintf("rules[%d]", i)
		if err := given.check(path); err != nil {
			return nil, err
		}
		r := all.Named(string(given.Name))
		switch {
		case r != nil && r.given != nil:
			first := slices.IndexFunc(f.Rules, func(other ruleSpec) bool { return other.Name == given.Name })
			return nil, errorAt(path, "the rule %q is already given, as rules[%d]", given.Name, first)
		case r == nil && given.Match == nil:
			return nil, errorAt(path, "%q is not a built-in rule, and a new rule needs match; %s",
				given.Name, suggestOrList(string(given.Name), builtInNames))
		case r == nil || (!r.core && given.Match != nil):
			// A whole rule of the user's inherits nothing, so a new pack that happens to use its name cannot change it.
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
		r.given, r.Advisory = given, false
		if err := r.compile(given.over(r.spec), path); err != nil {
			return nil, err
		}
	}
	rank := func(r *Rule) int { return slices.Index([]bool{r.core, r.Pack == "", true}, true) }
	slices.SortStableFunc(all.Rules, func(a, b *Rule) int { return rank(a) - rank(b) })
	return all.Rules, nil
}

// over replaces each key that is given, whole.
func (spec ruleSpec) over(base ruleSpec) ruleSpec {
	if spec.Match == nil {
		spec.Match = base.Match
	}
	spec.Arguments, spec.Proof = cmp.Or(spec.Arguments, base.Arguments), cmp.Or(spec.Proof, base.Proof)
	spec.Project, spec.Stack = cmp.Or(spec.Project, base.Project), cmp.Or(spec.Stack, base.Stack)
	spec.Action, spec.Grace = cmp.Or(spec.Action, base.Action), cmp.Or(spec.Grace, base.Grace)
	return spec
}

// compile fills in the fields that follow from the keys.
func (r *Rule) compile(spec ruleSpec, path string) error {
	spec.Proof = cmp.Or(spec.Proof, &proofSpec{})
	r.spec, r.Name, r.Action, r.Grace = spec, string(spec.Name), Action(spec.Action), (*time.Duration)(spec.Grace)
	r.Ports, r.NoListeners = len(spec.Proof.Ports) > 0, spec.Proof.Listeners != ""
	r.PipesClosed, r.Lost, r.matchers = false, nil, compileMatchers(spec.Match)
	if pipes := spec.Proof.Pipes; pipes != nil {
		r.PipesClosed = pipes.closed
		for _, fd := range pipes.Lost {
			r.Lost = append(r.Lost, int(fd))
		}
	}
	switch {
	case r.Action == Terminate && r.ReportOnly:
		return errorAt(path, "the rule %q only ever reports, since what it finds may still be in use", r.Name)
	case r.Action == Terminate && !r.HasProof():
		return errorAt(path, "the rule %q terminates without a proof: every daemon is adopted too, "+
			"so give proof.ports or proof.pipes, or set action to report", r.Name)
	}
	spec.Name, spec.Action, spec.Grace = "", "", nil
	spec.Arguments = cmp.Or(spec.Arguments, &argumentsSpec{})
	text, err := yaml.Marshal(spec)
	digest := sha256.Sum256(text)
	r.Basis = hex.EncodeToString(digest[:8])
	return err
}

// check refuses what no single scalar shows, and gives each port its name.
func (spec *ruleSpec) check(path string) error {
	switch {
	case spec.Name == "":
		return errorAt(path, "a rule needs a name")
	case spec.Match != nil && len(spec.Match) == 0:
		return errorAt(path+".match", "the list is empty; to turn a rule off, set action to ignore")
	}
	faults := []error{spec.Project.check(path + ".project"), spec.Stack.check(path + ".stack")}
	for i, m := range spec.Match {
		faults = append(faults, m.check(fmt.Sprintf("%s.match[%d]", path, i)))
	}
	if spec.Proof != nil {
		faults = append(faults, spec.Proof.check(path+".proof"))
	}
	return cmp.Or(faults...)
}

func (m matcherSpec) check(path string) error {
	positive := m.Program != nil || m.Script != nil || m.Module != nil || m.Arg != nil
	switch {
	case !positive && m.Env != "":
		return errorAt(path, "env alone is no match, since every descendant inherits a variable: add program, script, module or arg")
	case !positive:
		return errorAt(path, "the entry is empty: give at least one of arg, module, program, script")
	case m.Script != nil && m.Module != nil:
		return errorAt(path, "no process runs both a script and a module: give each an entry of its own")
	}
	return cmp.Or(checkNotEmpty(path+".program", m.Program), checkNotEmpty(path+".script", m.Script),
		checkNotEmpty(path+".module", m.Module), checkNotEmpty(path+".arg", m.Arg), checkNotEmpty(path+".not_arg", m.NotArg))
}

func checkNotEmpty[T ~string](path string, globs []T) error {
	if globs != nil && len(globs) == 0 {
		return errorAt(path, "the list is empty, so it would match nothing")
	}
	return nil
}

func (s *source) check(path string) error {
	if s != nil && (*s == source{} || !slices.Contains([]source{{Flag: s.Flag}, {Position: s.Position}, {Env: s.Env}}, *s)) {
		return errorAt(path, "give exactly one of flag, position and env")
	}
	return nil
}

func (p *proofSpec) check(path string) error {
	if p.Pipes != nil && !p.Pipes.closed && len(p.Pipes.Lost) == 0 {
		return errorAt(path+".pipes", "no stream is named, which would prove nothing: write closed, or {lost: [stdout, stderr]}")
	}
	taken := map[label]bool{}
	for i := range p.Ports {
		port, path := &p.Ports[i], fmt.Sprintf("%s.ports[%d]", path, i)
		if err := port.Source.check(path); err != nil {
			return err
		}
		if port.Name = cmp.Or(port.Name, "port"); taken[port.Name] {
			return errorAt(path, "two ports are called %q: give each its own name", port.Name)
		}
		taken[port.Name] = true
	}
	return nil
}
