package policy

import (
	"encoding/binary"
	"fmt"
	"log/slog"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
)

// everyKeyYAML gives each key a value other than its default.
const everyKeyYAML = `# A comment, in more than ASCII: é 🙂
interval: 250ms
grace: 0
term_timeout: 1d12h
dry_run: true
max_kills_per_minute: 010
listen: "[::1]:0"
web: {config_file: web.yml, public_status: yes}
log:
  level: debug
  format: json
state_dir: /srv/état
stalled: {after: 1d, action: interrupt}
adopters: [ci-agent, "runner-*"]
protect:
  - stack: [prod*, 010, no]
  - {user: 1000, project: billing, rule: worker}
only:
  - path: /srv/builds/
rules:
  - name: worker
    match:
      - {program: node, script: "**/worker.js", arg: [--serve, -s], env: WORKER_ID}
      - module: worker.main
    arguments: {switches: --verbose, flags_first: true}
    project: {env: PROJECT}
    stack: {position: -1}
    proof:
      ports:
        - {flag: --port, host: "::1"}
        - {name: control, env: CONTROL}
      pipes: closed
    action: terminate
    grace: 90s
`

func parseOrFail(t *testing.T, text string) *Policy {
	t.Helper()
	p, err := Parse([]byte(text), nil)
	if err != nil {
		t.Fatalf("Parse(%q): %v", text, err)
	}
	return p
}

func expectSamePolicy(t *testing.T, got, want *Policy) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		gotText, gotErr := got.YAML()
		wantText, wantErr := want.YAML()
		t.Errorf("got (%v)\n%s\nwant (%v)\n%s", gotErr, gotText, wantErr, wantText)
	}
}

func TestParseReadsEveryKey(t *testing.T) {
	expectSamePolicy(t, parseOrFail(t, everyKeyYAML), &Policy{
		Interval: 250 * time.Millisecond, TermTimeout: 36 * time.Hour, DryRun: true, MaxKillsPerMinute: 10,
		Listen: "[::1]:0", WebConfigFile: "web.yml", WebPublicStatus: true, LogLevel: slog.LevelDebug, LogJSON: true,
		StateDir: "/srv/état", StalledAfter: 24 * time.Hour, StalledAction: Interrupt,
		adopters: globs{"ci-agent", "runner-*"},
		protect: []selector{
			{stack: globs{"prod*", "010", "no"}},
			{user: globs{"1000"}, project: globs{"billing"}, rule: globs{"worker"}},
		},
		only: []selector{{path: globs{"/srv/builds"}, resolvedPath: globs{"/srv/builds"}}},
		rules: append(Default().rules, &rule{
			name: "worker",
			match: []matcher{
				{program: globs{"node"}, script: globs{"**/worker.js"}, arg: globs{"--serve", "-s"}, env: "WORKER_ID"},
				{module: globs{"worker.main"}},
			},
			switches: globs{"--verbose"}, flagsFirst: true, project: source{env: "PROJECT"}, stack: source{position: -1},
			ports: []port{{name: "port", source: source{flag: "--port"}, host: "::1"}, {name: "control", source: source{env: "CONTROL"}}},
			pipes: true, action: Terminate, grace: new(90 * time.Second),
		}),
	})
}

func savedAsUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

// waysToSave holds changes to a file that must change neither its meaning nor the line of a mistake.
var waysToSave = map[string]func(string) string{
	"as it is":        func(text string) string { return text },
	"CRLF":            strings.NewReplacer("\n", "\r\n").Replace,
	"CR":              strings.NewReplacer("\n", "\r").Replace,
	"trailing spaces": strings.NewReplacer("\n", "  \n").Replace,
	"no last newline": func(text string) string { return strings.TrimSuffix(text, "\n") },
	"BOM":             func(text string) string { return "\uFEFF" + text },
	"UTF-16BE":        func(text string) string { return savedAsUTF16("\uFEFF"+text, binary.BigEndian) },
	"UTF-16, no BOM":  func(text string) string { return savedAsUTF16(text, binary.LittleEndian) },
	"UTF-16LE, CRLF": func(text string) string {
		return savedAsUTF16("\uFEFF"+strings.ReplaceAll(text, "\n", "\r\n"), binary.LittleEndian)
	},
}

func TestParseReadsFilesAsPeopleSaveThem(t *testing.T) {
	full := parseOrFail(t, everyKeyYAML)
	files := map[string]*Policy{
		"": Default(), "\n \n": Default(), "# only\n  # comments\n": Default(), "---\n": Default(), "---\n# nothing\n...\n": Default(),
		"{}\n": Default(), "protect: []\nadopters: []\nrules: []\nlog: {}\n": Default(),
		everyKeyYAML: full, "---\n" + everyKeyYAML: full, everyKeyYAML + "...\n": full, everyKeyYAML + "---\n": full,
		"%YAML 1.1\n---\n" + everyKeyYAML + "...\n# the end\n": full,
		"%YAML 1.2\n---\n" + everyKeyYAML:                      full,
		strings.ReplaceAll(everyKeyYAML, "\n", "\t\n\t\n"):     full,
	}
	for name, save := range waysToSave {
		t.Run(name, func(t *testing.T) {
			for text, want := range files {
				expectSamePolicy(t, parseOrFail(t, save(text)), want)
			}
		})
	}
}

const minimalRuleYAML = "rules:\n  - name: mine\n    match: [{program: x}]\n"

// refusedFiles maps a file to how its error starts and, after "…", to what it says later.
var refusedFiles = map[string]string{
	// Keys.
	"grace: 1s\nintervall: 5s\n":              `line 2: unknown key "intervall"; did you mean "interval"?`,
	"Grace: 1s\n":                             `line 1: unknown key "Grace"; did you mean "grace"?`,
	"dry-run: true\n":                         `line 1: unknown key…did you mean "dry_run"?`,
	"termTimeout: 1s\n":                       `line 1: unknown key…did you mean "term_timeout"?`,
	"max_kills: 1\n":                          `line 1: unknown key…did you mean "max_kills_per_minute"?`,
	"colour: red\n":                           `line 1: unknown key "colour"; the choices are adopters, dry_run,`,
	"log:\n  lvel: info\n":                    `line 2: log: unknown key "lvel"; did you mean "level"?`,
	"protect:\n  - stack: a\n  - stacks: b\n": `line 3: protect[1]: unknown key "stacks"; did you mean "stack"?`,
	minimalRuleYAML + "    proofs: {}\n":      `line 4: rules[0]: unknown key…did you mean "proof"?`,
	minimalRuleYAML + "    proof:\n      ports:\n        - flg: --x\n": `line 6: rules[0].proof.ports[0]: unknown key…did you mean "flag"?`,
	"grace: 1s\ndry_run: true\ngrace: 2s\n":                            `line 3: grace: duplicate key, first given on line 1`,
	"protect:\n  - stack: a\n    stack: b\n":                           `line 3: protect[0].stack: duplicate key`,
	"protect: []\n\"protect\": []\n":                                   `line 2: protect: duplicate key`,
	"log: &a {level: info}\nweb:\n  <<: *a\n":                          `line 3: web: the merge key << is not supported`,
	"? [a]\n: b\n<<: {grace: 1s}\n":                                    `line 1: a key must be a plain word`,
	"<<: {[a]: b}\n":                                                   `line 1: the merge key`,

	// Missing values.
	"dry_run:\ngrace: 1s\n":        `line 1: dry_run: has no value`,
	"grace: 1s\nlisten:\n":         `line 2: listen: has no value`,
	"listen: null\n":               `line 1: listen: has no value`,
	"protect:\n# - stack: a\n":     `line 1: protect: has no value`,
	"log:\n":                       `line 1: log: has no value`,
	"protect:\n  -\n  - user: a\n": `line 2: protect[0]: has no value`,
	"protect:\n  - stack:\n":       `line 2: protect[0].stack: has no value`,
	"adopters: [a, ~]\n":           `line 1: adopters[1]: has no value`,

	// Values.
	"grace: 30\n":                         `line 1: grace: "30" has no unit`,
	"term_timeout: -5s\n":                 `line 1: term_timeout: "-5s" is negative`,
	"grace: soon\n":                       `line 1: grace: "soon" is not a duration`,
	"interval: 0\n":                       `line 1: interval: must be more than 0`,
	"stalled:\n  after: 0s\n":             `line 2: stalled.after: must be more than 0`,
	"stalled: {action: terminate}\n":      `line 1: stalled.action: unknown value…report, interrupt, ignore`,
	"dry_run: 1\n":                        `line 1: dry_run: "1" is neither true nor false`,
	"max_kills_per_minute: 0\n":           `line 1: max_kills_per_minute: must be at least 1`,
	"max_kills_per_minute: 1.9\n":         `line 1: max_kills_per_minute: "1.9" is not a whole number`,
	"max_kills_per_minute: 99999999999\n": `line 1: max_kills_per_minute: 99999999999 is too large`,
	"listen: 7327\n":                      `line 1: listen: "7327" is not HOST:PORT`,
	"listen: localhost:65536\n":           `line 1: listen:…not HOST:PORT`,
	"listen: http://localhost:80\n":       `line 1: listen:…not HOST:PORT`,
	"listen: false\n":                     `line 1: listen:…"" turns HTTP off`,
	"log: {level: warning}\n":             `line 1: log.level: unknown value…did you mean "warn"?`,
	"log: debug\n":                        `line 1: log: expected keys (format, level)`,
	"state_dir: state\n":                  `line 1: state_dir:…absolute`,
	"state_dir: ~/state\n":                `line 1: state_dir:…~ is not expanded`,
	"web: {config_file: ~/web.yml}\n":     `line 1: web.config_file:…~ is not expanded`,
	"grace: [1s]\n":                       `line 1: grace: expected one value, found a list`,
	"adopters: [/usr/bin/tini]\n":         `line 1: adopters[0]:…only the name`,

	// Selectors.
	"protect:\n  - {}\n":                                            `line 2: protect[0]: the entry is empty`,
	"only: []\n":                                                    `line 1: only: an empty list could mean everything or nothing`,
	"protect:\n  stack: prod\n":                                     `line 2: protect: expected a list`,
	"protect:\n  - stack:prod\n":                                    `line 2: protect[0]: expected keys…space after the colon`,
	"protect:\n  - stack: []\n":                                     `line 2: protect[0].stack: the list is empty`,
	"protect:\n  - stack: \"\"\n":                                   `line 2: protect[0].stack: "": the glob is empty`,
	"protect:\n  - stack: prod[\n":                                  `line 2: protect[0].stack: "prod[": bad glob`,
	"only:\n  - path: /srv/{a\n":                                    `line 2: only[0].path:…bad glob`,
	"protect:\n  - stack: \"!dev\"\n":                               `line 2: protect[0].stack:…cannot be negated`,
	"protect:\n  - stack: !dev\n":                                   `line 2: protect[0].stack: YAML reads "!dev" as a tag`,
	"protect:\n  - stack: {a,b}\n":                                  `line 2: protect[0].stack:…put quotes`,
	"protect:\n  - stack: prod, staging\n":                          `line 2: protect[0].stack:…as a list`,
	"protect:\n  - stack: “prod”\n":                                 `line 2: protect[0].stack:…typographic quotes`,
	"protect:\n  - stack: shop/prod\n":                              `line 2: protect[0].stack:…give bare names`,
	"protect:\n  - stack: ^prod.*$\n":                               `line 2: protect[0].stack:…regular expression`,
	"protect:\n  - stack: prod\n      user\n":                       `line 2: protect[0].stack:…"prod user"…a space`,
	"protect:\n  - stack: prod\u00a0\n":                             `line 2: protect[0].stack:…invisible`,
	"protect:\n  - stack: pr\u200bod\n":                             `line 2: protect[0].stack:…invisible`,
	"protect:\n  - rule: pulumi-provder\n":                          `line 2: protect[0].rule: "pulumi-provder" matches no rule; did you mean "pulumi-provider"?`,
	"protect:\n  - path: ~/infra\n":                                 `line 2: protect[0].path:…~ is not expanded`,
	"protect:\n  - path: infra/**\n":                                `line 2: protect[0].path:…must start with "/"`,
	"protect:\n  - path: $HOME/infra\n":                             `line 2: protect[0].path:…variables are not expanded`,
	"protect:\n  - path: /home/$USER/infra\n":                       `line 2: protect[0].path:…variables are not expanded`,
	"protect:\n  - user: ${USER}\n":                                 `line 2: protect[0].user:…variables are not expanded`,
	"protect:\n  - path: /a/../b\n":                                 `line 2: protect[0].path:…".."`,
	"protect:\n  - stack: \"" + strings.Repeat("{,a}", 40) + "\"\n": `line 2: protect[0].stack:…too many`,

	// Rules.
	"rules:\n  - grace: 1s\n":                                           `line 2: rules[0]: a rule needs a name`,
	"rules:\n  - name: My Rule\n":                                       `line 2: rules[0].name: "My Rule" is not a name`,
	"rules:\n  - {name: pulumi-providers, grace: 1m}\n":                 `line 2: rules[0]:…needs match; did you mean "pulumi-provider"?`,
	"rules:\n  - name: pulumi-provider\n  - name: pulumi-provider\n":    `line 3: rules[1]:…already given on line 2`,
	"rules:\n  - {name: pulumi-provider, proof: {}}\n":                  `line 2: rules[0]:…terminates without a proof`,
	"rules:\n  - {name: pulumi-node-program, proof: {ports: []}}\n":     `line 2: rules[0]:…terminates without a proof`,
	"rules:\n  - {name: pulumi-provider, match: []}\n":                  `line 2: rules[0].match: the list is empty`,
	"rules:\n  - {name: a, match: [{}]}\n":                              `line 2: rules[0].match[0]: the entry is empty`,
	"rules:\n  - {name: a, match: [{env: A}]}\n":                        `line 2: rules[0].match[0]: env alone is no match`,
	"rules:\n  - {name: a, match: [{program: x, env: A=b}]}\n":          `line 2: rules[0].match[0].env: give just the name`,
	"rules:\n  - {name: a, match: [{program: /bin/x}]}\n":               `line 2: rules[0].match[0].program:…only the name`,
	"rules:\n  - {name: a, match: [{script: a, module: b}]}\n":          `line 2: rules[0].match[0]:…both a script and a module`,
	minimalRuleYAML + "    action: terminate\n":                         `line 2: rules[0]: the rule "mine" terminates without a proof`,
	minimalRuleYAML + "    action: interrupt\n":                         `line 4: rules[0].action: unknown value`,
	minimalRuleYAML + "    proof: {pipes: true}\n":                      `line 4: rules[0].proof.pipes: unknown value…closed`,
	minimalRuleYAML + "    arguments: {switches: [verbose]}\n":          `line 4: rules[0].arguments.switches[0]:…with its dashes`,
	minimalRuleYAML + "    stack: {}\n":                                 `line 4: rules[0].stack: give exactly one`,
	minimalRuleYAML + "    stack: {flag: --a, env: A}\n":                `line 4: rules[0].stack: give exactly one`,
	minimalRuleYAML + "    stack: {flag: stack}\n":                      `line 4: rules[0].stack.flag:…with its dashes`,
	minimalRuleYAML + "    stack: {position: 0}\n":                      `line 4: rules[0].stack.position: there is no position 0`,
	minimalRuleYAML + "    proof: {ports: [{name: a}]}\n":               `line 4: rules[0].proof.ports[0]: give exactly one`,
	minimalRuleYAML + "    proof: {ports: [{env: A}, {env: B}]}\n":      `line 4: rules[0].proof.ports[1]: two ports are called "port"`,
	minimalRuleYAML + "    proof: {ports: [{env: A, host: 0.0.0.0}]}\n": `line 4: rules[0].proof.ports[0].host:…loopback`,

	// Syntax.
	"grace: 1s\n---\ndry_run: true\n":                   `line 2: a second document`,
	"grace: 1s\n...\n---\ndry_run: true\n":              `line 3: a second document`,
	"grace: 1s\nlog:\n\tlevel: info\n":                  `line 3: a tab is used for indentation`,
	"protect:\n  - stack: a\n\t- stack: b\n":            `line 3: a tab is used for indentation`,
	"\tgrace: 1s\n":                                     `line 1: a tab is used for indentation`,
	"grace: 1s\nprotect:\n  - stack: *prod\n":           `line 3: not valid YAML…put quotes around a glob`,
	"grace: 1s\nonly:\n  - path: **/builds\n":           `line 3: not valid YAML…put quotes around a glob`,
	"grace: 1s\nonly:\n  - stack: [ab]*\n":              `line 3: not valid YAML…put quotes around a glob`,
	"log:\n  level: info\n\n\n format: text\nweb: {}\n": `line 5: not valid YAML…indentation`,
	"grace: 1s\n  dry_run: true\n":                      `line 2: not valid YAML…indentation`,
	"grace: 1s\nlisten: \"x\ndry_run: true\n":           `line 2: not valid YAML`,
	"grace: 1s\nlog:\n\u00a0\u00a0level: info\n":        `line 3:…non-breaking space`,
	"grace:\u00a01s\n# a comment\nlog: {}\n":            `line 1:…non-breaking space`,
	"protect:\n  -\u00a0stack: a\n":                     `line 2:…non-breaking space`,
	"```yaml\ngrace: 1s\n```\n":                         `line 1: a Markdown fence`,
	"grace = 1s\n":                                      `line 1: expected keys…"key: value"`,
	"- grace: 1s\n":                                     `line 1: expected keys…found a list`,
	"grace: 1s\n\x00\n":                                 `line 2: a control character`,
	"protect: &a [*a]\n":                                `line 1: too large or too deeply nested`,
}

func expectRefusal(t *testing.T, text, want string) {
	t.Helper()
	p, err := Parse([]byte(text), nil)
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(want), "…", ".*")
	if p != nil || err == nil || !regexp.MustCompile(pattern).MatchString(err.Error()) {
		t.Errorf("Parse(%.200q)\n got: %.300v\nwant: %s", text, err, want)
	}
}

func TestParseRefusesWithLineAndCause(t *testing.T) {
	for name, save := range waysToSave {
		t.Run(name, func(t *testing.T) {
			for text, want := range refusedFiles {
				expectRefusal(t, save(text), want)
			}
		})
	}
}

func TestParseRefusesOtherEncodings(t *testing.T) {
	expectRefusal(t, "grace: 1s\nprotect: [{path: /caf\xe9}]\n", "line 2:…save the file as UTF-8")
	expectRefusal(t, savedAsUTF16("\uFEFFgrace: 1s\ngrace", binary.LittleEndian)+"x", "line 2: the UTF-16 text is cut short")
}

func TestParseRefusesBombs(t *testing.T) {
	laughs := "a0: &a0 [x]\n"
	for i := 1; i < 20; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	expectRefusal(t, laughs, "line …too large")
	// This one is within the schema, so the walk over the keys would not stop it.
	wide := "protect: [&s {stack: [" + strings.Repeat("x,", 5000) + "]}" + strings.Repeat(",*s", 5000) + "]"
	expectRefusal(t, wide, "line 1: too large")
	expectRefusal(t, strings.Repeat("[", 20000), "line 1: not valid YAML…depth")
	expectRefusal(t, "rules:\n"+strings.Repeat("- {}\n", maxRules+1), "line 2: rules: more than")
}

func TestOverrideReplacesJustTheKeysGiven(t *testing.T) {
	for keys, change := range map[string]func(*rule){
		"grace: 0":                   func(r *rule) { r.grace = new(time.Duration(0)) },
		"action: ignore":             func(r *rule) { r.action = Ignore },
		"match: [{program: deno}]":   func(r *rule) { r.match = []matcher{{program: globs{"deno"}}} },
		"arguments: {}":              func(r *rule) { r.switches, r.flagsFirst = nil, false },
		"arguments: {switches: -v}":  func(r *rule) { r.switches, r.flagsFirst = globs{"-v"}, false },
		"stack: {env: S}":            func(r *rule) { r.stack = source{env: "S"} },
		"proof: {pipes: closed}":     func(r *rule) { r.ports, r.pipes = nil, true },
		"proof: {}, action: report":  func(r *rule) { r.ports, r.action = nil, Report },
		"proof: {ports: [{env: E}]}": func(r *rule) { r.ports = []port{{name: "port", source: source{env: "E"}}} },
	} {
		t.Run(keys, func(t *testing.T) {
			want := Default()
			changed := *want.rules[0]
			change(&changed)
			want.rules[0] = &changed
			got := parseOrFail(t, "rules: [{"+keys+", name: pulumi-node-program}]")
			expectSamePolicy(t, got, want)
			expectRoundTrip(t, got, nil)

			var fresh Policy
			if err := fresh.decode(builtInRulesYAML, nil); err != nil || !reflect.DeepEqual(Default().rules, fresh.rules) {
				t.Errorf("the override reached the built-in rules (%v)", err)
			}
		})
	}
}

func TestRefusedCharactersCanStillBeSelected(t *testing.T) {
	for pattern, name := range map[string]string{`a\/b`: "a/b", `\$a`: "$a", `\!a`: "!a", `a?b`: "a b", `host$`: "host$"} {
		if p := parseOrFail(t, "protect: [{stack: '"+pattern+"'}]"); !p.protect[0].stack.match(name) {
			t.Errorf("%s does not match %q", pattern, name)
		}
	}
}

func TestNewRuleOnlyReports(t *testing.T) {
	p := parseOrFail(t, minimalRuleYAML)
	if last := p.rules[len(p.rules)-1]; last.name != "mine" || last.action != Report || last.grace != nil {
		t.Errorf("the last rule is %+v", last)
	}
}

func expectRoundTrip(t *testing.T, p *Policy, resolve func(string) string) {
	t.Helper()
	text, err := p.YAML()
	if err != nil {
		t.Fatal(err)
	}
	again, err := Parse(text, resolve)
	if err != nil {
		t.Fatalf("%v, in:\n%s", err, text)
	}
	expectSamePolicy(t, again, p)
}

// FuzzParse holds that no file panics, that an error has a line, and that what loads can be printed and loaded again.
func FuzzParse(f *testing.F) {
	f.Add([]byte(""))
	f.Add([]byte(everyKeyYAML))
	f.Add([]byte(savedAsUTF16(everyKeyYAML, binary.BigEndian)))
	f.Add([]byte(`protect: [{stack: ["null", "~", "<<", "a:b", "#", "*", "1e3", "\\!", "-"], path: "/a b/\\[c\\]//"}]`))
	f.Add(builtInRulesYAML)
	for text := range refusedFiles {
		f.Add([]byte(text))
	}
	hasLine := regexp.MustCompile(`^line [1-9][0-9]*: `)
	unchanged := func(dir string) string { return dir }
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := Parse(data, unchanged)
		if err != nil {
			if !hasLine.MatchString(err.Error()) {
				t.Errorf("no line in %q", err)
			}
			return
		}
		expectRoundTrip(t, p, unchanged)
	})
}
