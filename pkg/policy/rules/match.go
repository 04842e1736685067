package rules

import (
	"slices"
	"strings"
)

// Labels say which deployment a process works for. An empty field is unknown.
type Labels struct {
	Project string `json:"project,omitempty"`
	Stack   string `json:"stack,omitempty"`
}

// Match is what a rule read from a process. Its strings are copies, so that it does not keep the arguments in memory.
// Those can be huge, and can hold secrets.
type Match struct {
	Rule   *Rule
	Script string
	Labels Labels
	// Addresses has one entry for each port of the rule's proof. The first is the address of the process's owner.
	Addresses []Address
}

// Identity is what a process's arguments and environment say that it is.
type Identity struct {
	Executable string // a name that is safe to show
	Match      *Match
	Engine     *Engine
	Debugger   bool // its arguments ask for one
	Shell      bool
	Wrapper    bool // it only runs one other command, and waits for it
	Helper     bool // it serves its parent, and never finishes by itself
}

// EnvReader returns those of the named variables that are set.
type EnvReader func(names []string) (map[string]string, error)

type matcher struct {
	program, script, module, arg, notArg quickGlobs
	env                                  envName
}

func compileMatchers(specs []matcherSpec) (matchers []matcher) {
	for _, m := range specs {
		matchers = append(matchers, matcher{
			program: newQuickGlobs(m.Program),
			script:  newQuickGlobs(m.Script),
			module:  newQuickGlobs(m.Module),
			arg:     newQuickGlobs(m.Arg),
			notArg:  newQuickGlobs(m.NotArg),
			env:     m.Env,
		})
	}
	return matchers
}

// fits checks every key but env, which costs a read.
func (m *matcher) fits(c *command) bool {
	return (m.program == nil || m.program.match(c.program)) &&
		(m.script == nil || (c.script != "" && m.script.match(c.script))) &&
		(m.module == nil || (c.module != "" && m.module.match(c.module))) &&
		(m.arg == nil || slices.ContainsFunc(c.args, m.arg.match)) &&
		(m.notArg == nil || !slices.ContainsFunc(c.args, m.notArg.match))
}

func (s *Set) indexMatchers() {
	for i, r := range s.Rules {
		for j := range r.matchers {
			m := &r.matchers[j]
			for first := range s.candidates {
				begins := func(g quickGlob) bool { return g.pattern[0] == byte(first) || isMetacharacter(g.pattern[0]) }
				if m.program == nil || slices.ContainsFunc(m.program, begins) {
					s.candidates[first] = append(s.candidates[first], candidate{rule: i, matcher: m})
				}
			}
		}
	}
}

func (s *Set) candidatesFor(program string) []candidate {
	if program == "" {
		return s.candidates[0]
	}
	return s.candidates[program[0]]
}

// Selects reports whether a process could match a rule or be an engine. It is called for every process on the host, so
// it allocates nothing. For a zombie, args is nil and only the name is used.
func (s *Set) Selects(args []string, zombieName string) bool {
	if args == nil {
		return s.OfZombie(zombieName) != nil
	}
	c := parseCommand(args)
	for _, m := range s.candidatesFor(c.program) {
		if m.fits(&c) {
			return true
		}
	}
	return engineOf(&c) != nil
}

// OfZombie returns the rule that a zombie's name matches, or nil. Only rules that need no more than a program's name
// are tried.
func (s *Set) OfZombie(name string) *Rule {
	const cutOffName = 15 // the shortest length at which a kernel cuts off a process's name
	beginsLike := func(g quickGlob) bool {
		return len(name) >= cutOffName && strings.HasPrefix(literalPrefix(g.pattern), name)
	}
	for _, m := range s.candidatesFor(name) {
		// A core rule's variable only confirms how the program was started, so the name is enough without it.
		r := s.Rules[m.rule]
		nameAlone := m.script == nil && m.module == nil && m.arg == nil && (m.env == "" || r.core)
		if nameAlone && (m.program.match(name) || slices.ContainsFunc(m.program, beginsLike)) {
			return r
		}
	}
	return nil
}

// Identify says what a process is. If it returns an error, Identity.Match names the rule that could not be checked.
func (s *Set) Identify(args []string, kernelName string, env EnvReader) (Identity, error) {
	c := parseCommand(args)
	id := Identity{Executable: kernelName, Debugger: c.debugger, Shell: c.isShell(), Wrapper: isWrapper(&c), Helper: isHelper(&c)}
	engine := engineOf(&c)
	namedInArguments := engine != nil
	var err error
	if engine == nil || !bool(engine.Exclusive) {
		id.Match, err = s.matchCommand(&c, env)
	}
	ruleGivesWay := id.Match == nil || id.Match.Rule.isTriedLast()
	if engine == nil && ruleGivesWay {
		engine = engineNamed(kernelName)
	}
	if engine != nil {
		id.Engine, id.Debugger = engine.read(&c)
		if ruleGivesWay {
			id.Match = nil
			err = nil
		}
	}
	// A process can turn its whole command line into argv[0], so only the first word of the name is shown. If argv[0]
	// has spaces, the text after its last slash may be a program's name or part of an argument. The kernel's name is
	// then safer to show, unless a rule or an engine matched.
	if len(args) > 0 && (id.Match != nil || namedInArguments || !strings.Contains(c.title, " ")) {
		word, _, _ := strings.Cut(c.program, " ")
		id.Executable = clip(word)
	} else if kernelName == "MainThread" {
		id.Executable = "node" // since version 24, Node names its first thread
	}
	return id, err
}

// matchCommand returns nil if no rule matches.
func (s *Set) matchCommand(c *command, env EnvReader) (*Match, error) {
	for _, m := range s.candidatesFor(c.program) {
		if !m.fits(c) {
			continue
		}
		r := s.Rules[m.rule]
		if m.env != "" {
			var values processValues
			// An unreadable environment normally makes the process "unknown". That would be noise for a rule that can
			// never end anything.
			err := values.readEnv(env, &source{Env: m.env})
			if err != nil && !r.ReportOnly {
				return &Match{Rule: r}, err
			}
			if _, set := values.env[string(m.env)]; !set {
				continue
			}
		}
		return r.read(m.matcher, c, env)
	}
	return nil, nil
}

func (r *Rule) read(m *matcher, c *command, env EnvReader) (*Match, error) {
	found := &Match{Rule: r}
	words := c.args
	if m.script != nil || m.module != nil {
		found.Script = clip(c.script + c.module)
		words = c.rest
	}
	values := r.spec.Arguments.split(words)
	sources := []*source{r.spec.Project, r.spec.Stack}
	for _, port := range r.spec.Proof.Ports {
		sources = append(sources, &port.Source)
	}
	if err := values.readEnv(env, sources...); err != nil {
		return found, err
	}
	found.Labels = values.labels(r.spec.Project, r.spec.Stack)
	for _, port := range r.spec.Proof.Ports {
		found.Addresses = append(found.Addresses, port.address(values))
	}
	return found, nil
}

// ChildOfHost matches a direct child of a language host that no rule matches by itself. The host's pack says which role
// such a child has. It returns nil if nothing in the child's arguments or environment ties it to the host's engine.
func (s *Set) ChildOfHost(host *Match, hostExecutable string, args []string, env EnvReader) (*Match, error) {
	if host == nil || host.Rule == nil || host.Rule.Role != Host || len(host.Addresses) == 0 || host.Addresses[0].Problem != "" {
		return nil, nil
	}
	c := parseCommand(args)
	engine := host.Addresses[0]
	for _, child := range builtIn().pack(host.Rule.Pack).Children {
		r := s.OfRole(host.Rule.Pack, child.Role)
		for _, choice := range child.Rules {
			if matchAny(choice.Host, hostExecutable) {
				r = s.Named(string(choice.Rule))
				break
			}
		}
		values := r.spec.Arguments.split(c.args)
		if err := values.readEnv(env, child.Engine, &source{Env: child.Env}, child.Project, child.Stack); err != nil {
			return nil, err
		}
		_, marked := values.env[string(child.Env)]
		if marked || (child.Engine != nil && portSpec{Name: label(engine.Name), Source: *child.Engine}.address(values) == engine) {
			found := &Match{Rule: r, Labels: values.labels(child.Project, child.Stack), Addresses: []Address{engine}}
			if c.interpreted {
				found.Script = clip(c.script + c.module)
			}
			return found, nil
		}
	}
	return nil, nil
}
