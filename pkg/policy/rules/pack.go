package rules

import (
	"cmp"
	"embed"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"gopkg.in/yaml.v3"
)

// A pack's file holds two documents: the pack, and example command lines that only the tests read.
//
//go:embed packs/*.yaml
var packFiles embed.FS

type pack struct {
	Covers   string        `yaml:"covers"`
	Action   ruleAction    `yaml:"action"`  // of its rules, unless the configuration gives another
	Updates  boolean       `yaml:"updates"` // see HasUpdates
	Driver   *Driver       `yaml:"driver"`
	Engines  []engineSpec  `yaml:"engines"`
	Wrappers []wrapperSpec `yaml:"wrappers"` // they count for every rule
	Helpers  []*helperSpec `yaml:"helpers"`  // these also count for every rule
	Rules    []packRule    `yaml:"rules"`
	Children []childSpec   `yaml:"children"`

	name     string
	compiled []Rule
}

type packRule struct {
	Spec    ruleSpec `yaml:",inline"`
	Display string   `yaml:"display"`
	Role    Role     `yaml:"role"`
	// Core rules are tried before the user's, and a user's rule of the same name overrides them key by key. Making
	// another rule a core rule would change what existing configurations do.
	Core       boolean `yaml:"core"`
	ReportOnly boolean `yaml:"report_only"`

	ChildrenAreHelpers boolean `yaml:"children_are_helpers"`
}

// wrapperSpec describes a program that runs one other command. Give a title, or a match.
type wrapperSpec struct {
	Title string        `yaml:"title"` // the words with which it has overwritten argv[0]
	Match []matcherSpec `yaml:"match"`

	matchers []matcher
}

// childSpec gives a role to a direct child of a language host. The child must carry the host's engine address in the
// place that Engine names, or have the variable Env.
type childSpec struct {
	Role    Role    `yaml:"role"`
	Engine  *source `yaml:"engine"`
	Env     envName `yaml:"env"`
	Project *source `yaml:"project"`
	Stack   *source `yaml:"stack"`
	// Rules chooses among the rules of the role by the host's name. If none fits, the role's first rule is used.
	Rules []struct {
		Host []nameGlob `yaml:"host"`
		Rule label      `yaml:"rule"`
	} `yaml:"rules"`
}

type catalogue struct {
	packs    []*pack // by name
	engines  []*engineSpec
	wrappers []wrapperSpec
	helpers  []*helperSpec
}

var builtIn = sync.OnceValue(func() *catalogue {
	var all catalogue
	files, _ := fs.Glob(packFiles, "packs/*.yaml") // it fails only for a bad pattern
	for _, file := range files {
		p, err := readPack(file)
		if err != nil {
			panic(file + ": " + err.Error())
		}
		all.packs = append(all.packs, p)
		for i := range p.Engines {
			p.Engines[i].pack = p.name
			all.engines = append(all.engines, &p.Engines[i])
		}
		for _, w := range p.Wrappers {
			w.matchers = compileMatchers(w.Match)
			all.wrappers = append(all.wrappers, w)
		}
		for _, h := range p.Helpers {
			h.matchers = compileMatchers(h.Match)
			all.helpers = append(all.helpers, h)
		}
	}
	return &all
})

func readPack(file string) (*pack, error) {
	text, err := packFiles.Open(file)
	if err != nil {
		return nil, err
	}
	defer text.Close()
	p := &pack{name: strings.TrimSuffix(path.Base(file), ".yaml")}
	decoder := yaml.NewDecoder(text)
	decoder.KnownFields(true)
	if err := decoder.Decode(p); err != nil {
		return nil, err
	}
	for i, given := range p.Rules {
		r := Rule{Pack: p.name, Display: given.Display, Role: given.Role, core: bool(given.Core), ReportOnly: bool(given.ReportOnly)}
		r.ChildrenAreHelpers = bool(given.ChildrenAreHelpers)
		where := fmt.Sprintf("rules[%d]", i)
		if err := given.Spec.check(where); err != nil {
			return nil, err
		}
		if err := r.compile(given.Spec, where); err != nil {
			return nil, err
		}
		if !r.ReportOnly && !r.HasProof() {
			return nil, errorAt(where, "a rule without a proof must be report_only, or packs could make it terminate")
		}
		p.compiled = append(p.compiled, r)
	}
	return p, nil
}

func (c *catalogue) pack(name string) *pack {
	return c.packs[slices.IndexFunc(c.packs, func(p *pack) bool { return p.name == name })]
}

func (p *pack) ruleNames() (names []string) {
	for _, r := range p.compiled {
		names = append(names, r.Name)
	}
	return names
}

// PackNames returns the name of every pack.
func PackNames() (names []string) {
	for _, p := range builtIn().packs {
		names = append(names, p.name)
	}
	return names
}

// packRules returns a copy of every pack's rules, with the actions that the key packs gives.
func packRules(actions map[string]ruleAction) (rules []*Rule) {
	for _, p := range builtIn().packs {
		chosen, named := actions[p.name]
		for _, r := range p.compiled {
			r.Action = Action(cmp.Or(chosen, p.Action))
			if r.Action == Terminate && r.ReportOnly {
				r.Action = Report
			}
			r.spec.Action = ruleAction(r.Action)
			r.Advisory = !r.core && !named && r.Action == Report
			rules = append(rules, &r)
		}
	}
	return rules
}

func isWrapper(c *command) bool {
	return c.isShellForOneCommand() || slices.ContainsFunc(builtIn().wrappers, func(w wrapperSpec) bool {
		rest, titled := strings.CutPrefix(c.title, w.Title)
		return (w.Title != "" && titled && (rest == "" || rest[0] == ' ')) ||
			slices.ContainsFunc(w.matchers, func(m matcher) bool { return m.fits(c) })
	})
}
