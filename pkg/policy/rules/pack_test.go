package rules

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"
)

// example is an entry of a pack's second document. One that names no rule, engine, wrapper or helper is a look-alike.
type example struct {
	Line    string   // split at spaces
	Title   string   // or else one word, as a process that has set its title shows it
	Env     []string // the variables that are set
	Rule    string
	Engine  string
	Wrapper bool
	Helper  bool
}

func examplesOf(t *testing.T, name string) (examples []example) {
	t.Helper()
	text, err := packFiles.ReadFile("packs/" + name + ".yaml")
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := cmp.Or(err, decoder.Decode(new(pack)), decoder.Decode(&examples)); err != nil {
		t.Fatal(err)
	}
	return examples
}

func TestPacksMatchTheirExamplesAndNoLookAlike(t *testing.T) {
	_, set := Default()
	for _, p := range builtIn().packs {
		t.Run(p.name, func(t *testing.T) {
			var shown []string
			for _, want := range examplesOf(t, p.name) {
				args, variables := strings.Fields(want.Line), map[string]string{}
				if want.Title != "" {
					args = []string{want.Title}
				}
				for _, name := range want.Env {
					variables[name] = "1"
				}
				id := identify(t, set, args, variables)
				rule, _ := ruleAndEngine(id.Match)
				if engine := cmp.Or(id.Engine, &Engine{}).Pack; rule != want.Rule || engine != want.Engine || id.Wrapper != want.Wrapper {
					t.Errorf("%+v gives rule %q, engine %q, wrapper %t", want, rule, engine, id.Wrapper)
				}
				if id.Helper != want.Helper {
					t.Errorf("%+v gives helper %t", want, id.Helper)
				}
				shown = append(shown, want.Rule+want.Engine)
			}
			for _, name := range append(p.ruleNames(), "") {
				if !slices.Contains(shown, name) {
					t.Errorf("there is no example of %s", cmp.Or(name, "a look-alike"))
				}
			}
		})
	}
}

func TestPacksAreComplete(t *testing.T) {
	_, set := Default()
	for _, r := range set.Rules {
		if r.Display == "" || set.Named(r.Name) != r || !slices.Contains([]Role{"", Program, Host, Provider, PolicyPack}, r.Role) {
			t.Errorf("%s needs a display name, a name of its own and a known role", r.Name)
		}
	}
	for _, p := range builtIn().packs {
		if p.Covers == "" || p.Action == "" {
			t.Errorf("%s needs covers and action", p.name)
		}
		for _, child := range p.Children {
			if set.OfRole(p.name, child.Role) == nil {
				t.Errorf("%s has no rule with the role %q", p.name, child.Role)
			}
			for _, choice := range child.Rules {
				if r := set.Named(string(choice.Rule)); r == nil || !r.core || r.Role != child.Role {
					t.Errorf("%s is no core rule with the role %q", choice.Rule, child.Role)
				}
			}
		}
	}
}

func TestUsersRulesComeAfterTheCoreRulesAndBeforeTheRest(t *testing.T) {
	names := parseOrFail(t, "rules: [{name: tsserver, grace: 1s}, {name: z, match: [{program: z}]}, {name: jest-worker, match: [{program: j}]}]").Names()
	want := []string{
		"pulumi-node-program", "pulumi-python-program", "pulumi-go-program", "pulumi-language-host", "pulumi-policy-pack",
		"pulumi-provider", "terraform-provider", "z", "jest-worker",
	}
	if rest := names[len(want):]; !slices.Equal(names[:len(want)], want) || !slices.Contains(rest, "tsserver") || slices.Contains(rest, "jest-worker") {
		t.Errorf("the order is %v", names)
	}
}

func TestWhatTheConfigurationMakesOfAPacksRule(t *testing.T) {
	const own = "rules: [{name: jsii-runtime, match: [{program: x}]}]"
	for _, test := range []struct {
		config, rule string
		action       Action
		advisory     bool
	}{
		{"", "jest-worker", Report, true},
		{"", "terraform-provider", Report, false},
		{"", "sst-function-worker", Terminate, false},
		{"", "sst-dev-command", Report, true},
		{"packs: {mcp: report}", "jest-worker", Report, true},
		{"packs: {test-workers: report}", "jest-worker", Report, false},
		{"packs: {test-workers: terminate}", "jest-worker", Terminate, false},
		{"rules: [{name: jest-worker, grace: 1s}]", "jest-worker", Report, false},
		{"packs: {browsers: terminate}", "chrome-on-port", Report, false},
		{"packs: {browsers: ignore}", "chrome-on-port", Ignore, false},
		{"packs: {pulumi: report}", "pulumi-provider", Report, false},
		{"rules: [{name: pulumi-provider, action: terminate}]\npacks: {pulumi: ignore}", "pulumi-provider", Terminate, false},
		{"packs: {jsii: terminate}\n" + own, "jsii-runtime", Report, false},
	} {
		p := parseOrFail(t, test.config)
		if r := p.Named(test.rule); r.Action != test.action || r.Advisory != test.advisory {
			t.Errorf("%+v: got %s, advisory %t", test, r.Action, r.Advisory)
		}
		expectRoundTrip(t, p, nil)
	}
	if r := parseOrFail(t, own).Named("jsii-runtime"); r.HasProof() || r.NoListeners || r.Pack != "" {
		t.Errorf("a whole rule of the user's inherited from the pack: %+v", r)
	}
}

// The released terraform-provider asked for every stream, and a file may have given it a match of its own.
func TestAUsersMatchDoesNotInheritAChoiceOfStreams(t *testing.T) {
	const own = "rules: [{name: terraform-provider, action: terminate, match: [{program: '*-provider-*'}]"
	set := parseOrFail(t, own+"}]")
	if r := set.Named("terraform-provider"); !r.PipesClosed || r.Lost != nil {
		t.Errorf("got %+v", r)
	}
	expectRoundTrip(t, set, nil)
	if r := parseOrFail(t, own+", proof: {pipes: {lost: stdout}}}]").Named("terraform-provider"); r.PipesClosed || len(r.Lost) != 1 {
		t.Errorf("with a proof of its own: %+v", r)
	}
}

func TestWarnings(t *testing.T) {
	const armed = "rules: [{name: mine, match: [{program: x}], action: terminate, proof: "
	for config, want := range map[string]string{
		"": "",
		"packs: {test-workers: terminate, terraform: terminate}":                  "",
		armed + "{pipes: closed}}]":                                               "listeners: none",
		armed + "{pipes: {lost: stdin}}}]":                                        "listeners: none",
		armed + "{pipes: closed, listeners: none}}]":                              "",
		armed + "{pipes: closed, ports: [{env: A}]}}]":                            "",
		"rules: [{name: mine, match: [{program: x}], proof: {pipes: closed}}]":    "",
		"packs: {browsers: terminate}":                                            `"chrome-on-port" will still only report`,
		"packs: {jsii: ignore}\nrules: [{name: jsii-runtime, match: [{arg: x}]}]": "packs.jsii does not apply",
	} {
		if got := strings.Join(parseOrFail(t, config).Warnings(), "\n"); !strings.Contains(got, want) || (want == "") != (got == "") {
			t.Errorf("%s warns %q, want %q", config, got, want)
		}
	}
}

func TestWithoutGracesLeavesTheOriginal(t *testing.T) {
	_, set := Default()
	args := words("pulumi-resource-aws ENGINE")
	if identify(t, set.WithoutGraces(), args, nil).Match.Rule.Grace != nil || identify(t, set, args, nil).Match.Rule.Grace == nil {
		t.Error("only the copy's provider should have lost its grace")
	}
}

func BenchmarkLoadPacks(b *testing.B) {
	names := PackNames()
	for b.Loop() {
		for _, name := range names {
			if _, err := readPack("packs/" + name + ".yaml"); err != nil {
				b.Fatal(err)
			}
		}
		Default()
	}
}
