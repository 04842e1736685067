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

// Match is what a rule read from a process. It shares no memory with the arguments, which can be huge and secret.
type Match struct {
	Rule      *Rule
	Script    string
	Labels    Labels
	Addresses []Address // the first is the owner's own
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
			newQuickGlobs(m.Program), newQuickGlobs(m.Script), newQuickGlobs(m.Module), newQuickGlobs(m.Arg), newQuickGlobs(m.NotArg), m.Env,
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
					s.candidates[first] = append(s.candidates[first], candidate{i, m})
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

// Selects reports whether a process deserves a closer look. It meets every process on the host, so it allocates nothing.
// A zombie has no arguments, only a name.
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

// OfZombie knows a zombie by its name, for the rules that a program's name alone satisfies.
func (s *Set) OfZombie(name string) *Rule {
	const cutOffName = 15 // the shortest length at which a kernel cuts off a process's name
	beginsLike := func(g quickGlob) bool {
		return len(name) >= cutOffName && strings.HasPrefix(literalPrefix(g.pattern), name)
	}
	for _, m := range s.candidatesFor(name) {
		// A core rule's variable only tells how the program was started. Its name tells what it is.
		r := s.Rules[m.rule]
		nameAlone := m.script == nil && m.module == nil && m.arg == nil && (m.env == "" || r.core)
		if nameAlone && (m.program.match(name) || slices.ContainsFunc(m.program, beginsLike)) {
			return r
		}
	}
	return nil
}

// Identify says what a process is. With an error, the match names the rule that could not be tried.
func (s *Set) Identify(args []string, kernelName string, env EnvReader) (Identity, error) {
	c := parseCommand(args)
	id := Identity{Executable: kernelName, Debugger: c.debugger, Shell: c.isShell(), Wrapper: isWrapper(&c), Helper: isHelper(&c)}
	engine := engineOf(&c)
	namedInArguments := engine != nil
	var err error
	if engine == nil || !bool(engine.Exclusive) {
		id.Match, err = s.matchCommand(&c, env)
	}
	yields := id.Match == nil || id.Match.Rule.yields()
	if engine == nil && yields {
		engine = engineNamed(kernelName)
	}
	if engine != nil {
		if id.Engine, id.Debugger = engine.read(&c); yields {
			id.Match, err = nil, nil
		}
	}
	// A process can turn its whole command line into argv[0], so only its first word is shown. The end of a path with
	// spaces cannot be told from the end of such a line; there the kernel's name for it is safer, unless a rule knows it.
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
			var values carried
			// A rule that can never end anything should not put in doubt every like process that cannot be read.
			if err := values.readEnv(env, &source{Env: m.env}); err != nil && !r.ReportOnly {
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
	found, words := &Match{Rule: r}, c.args
	if m.script != nil || m.module != nil {
		found.Script, words = clip(c.script+c.module), c.rest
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

// ChildOfHost gives a role to a language host's direct child that no rule knows, by the host's pack. It returns nil if the
// child shows no tie to the host's engine.
func (s *Set) ChildOfHost(host *Match, hostExecutable string, args []string, env EnvReader) (*Match, error) {
	if host == nil || host.Rule == nil || host.Rule.Role != Host || len(host.Addresses) == 0 || host.Addresses[0].Problem != "" {
		return nil, nil
	}
	c, engine := parseCommand(args), host.Addresses[0]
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
