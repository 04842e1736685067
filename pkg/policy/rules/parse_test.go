package rules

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
notify: {desktop: off, command: [/bin/tell, 010, the team]}
packs: {mcp: terminate}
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
      - {module: worker.main, not_arg: --port}
    arguments: {switches: --verbose, flags_first: true}
    project: {env: PROJECT}
    stack: {position: -1}
    proof:
      ports:
        - {flag: --port, host: "::1"}
        - {name: control, env: CONTROL}
      pipes: closed
      listeners: none
    action: terminate
    grace: 90s
  - name: tsserver
    proof: {pipes: {lost: [stdout, 7]}}
`

type loaded struct {
	Settings
	*Set
}

func parseOrFail(t testing.TB, text string) loaded {
	t.Helper()
	settings, set, err := Parse([]byte(text), nil)
	if err != nil {
		t.Fatalf("Parse(%q): %v", text, err)
	}
	return loaded{settings, set}
}

// meaning leaves out how each rule was written down.
func (l loaded) meaning() []any {
	all := []any{l.Settings, l.Adopters, l.Protect, l.Only, l.NotifyCommand, l.packActions}
	for _, r := range l.Rules {
		own := *r
		own.spec, own.given = ruleSpec{}, nil
		all = append(all, own)
	}
	return all
}

func expectSamePolicy(t *testing.T, got, want loaded) {
	t.Helper()
	if !reflect.DeepEqual(got.meaning(), want.meaning()) {
		t.Errorf("got\n%+v\nwant\n%+v", got.meaning(), want.meaning())
	}
}

func TestParseReadsEveryKey(t *testing.T) {
	got := parseOrFail(t, everyKeyYAML)
	for key, pair := range map[string][2]any{
		"settings": {got.Settings, Settings{
			Interval: 250 * time.Millisecond, TermTimeout: 36 * time.Hour, DryRun: true, MaxKillsPerMinute: 10,
			Listen: "[::1]:0", WebConfigFile: "web.yml", WebPublicStatus: true, LogLevel: slog.LevelDebug, LogJSON: true,
			StateDir: "/srv/état", StalledAfter: 24 * time.Hour, StalledAction: Interrupt, NotifyDesktop: "false",
		}},
		"notify":   {got.NotifyCommand, []string{"/bin/tell", "010", "the team"}},
		"adopters": {got.Adopters, Globs{"ci-agent", "runner-*"}},
		"protect":  {fmt.Sprint(got.Protect), "[{stack: [prod*, 010, no]} {user: 1000, project: billing, rule: worker}]"},
		"only":     {fmt.Sprint(got.Only), "[{path: /srv/builds}]"},
		"packs":    {got.Named("mcp-server").Action, Terminate},
		"lost":     {got.Named("tsserver").Lost, []int{1, 7}},
		"rule": {got.Named("worker").spec, ruleSpec{
			Name: "worker",
			Match: []matcherSpec{
				{Program: []nameGlob{"node"}, Script: []glob{"**/worker.js"}, Arg: []glob{"--serve", "-s"}, Env: "WORKER_ID"},
				{Module: []glob{"worker.main"}, NotArg: []glob{"--port"}},
			},
			Arguments: &argumentsSpec{Switches: []switchGlob{"--verbose"}, FlagsFirst: true},
			Project:   &source{Env: "PROJECT"}, Stack: &source{Position: -1},
			Proof: &proofSpec{
				Ports: []portSpec{{"port", source{Flag: "--port"}, "::1"}, {"control", source{Env: "CONTROL"}, ""}},
				Pipes: &pipesSpec{closed: true}, Listeners: "none",
			},
			Action: "terminate", Grace: new(span(90 * time.Second)),
		}},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("%s: got %+v, want %+v", key, pair[0], pair[1])
		}
	}
	expectRoundTrip(t, got, nil)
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
	"as it is":         func(text string) string { return text },
	"CRLF":             strings.NewReplacer("\n", "\r\n").Replace,
	"CR":               strings.NewReplacer("\n", "\r").Replace,
	"trailing spaces":  strings.NewReplacer("\n", "  \n").Replace,
	"no last newline":  func(text string) string { return strings.TrimSuffix(text, "\n") },
	"BOM":              func(text string) string { return "\uFEFF" + text },
	"UTF-16BE":         func(text string) string { return savedAsUTF16("\uFEFF"+text, binary.BigEndian) },
	"UTF-16BE, no BOM": func(text string) string { return savedAsUTF16(text, binary.BigEndian) },
	"UTF-16LE, no BOM": func(text string) string { return savedAsUTF16(text, binary.LittleEndian) },
	"UTF-16LE, CRLF": func(text string) string {
		return savedAsUTF16("\uFEFF"+strings.ReplaceAll(text, "\n", "\r\n"), binary.LittleEndian)
	},
}

func TestParseReadsFilesAsPeopleSaveThem(t *testing.T) {
	full, none := parseOrFail(t, everyKeyYAML), parseOrFail(t, "")
	files := map[string]loaded{
		"": none, "\n \n": none, "# only\n  # comments\n": none, "---\n": none, "---\n# nothing\n...\n": none,
		"{}\n": none, "protect: []\nadopters: []\nrules: []\nlog: {}\n": none,
		everyKeyYAML: full, "---\n" + everyKeyYAML: full, everyKeyYAML + "...\n": full, everyKeyYAML + "---\n": full,
		"%YAML 1.1\n---\n" + everyKeyYAML + "...\n# the end\n": full,
		"adopters: []# close by\n":                             none,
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
	"grace: 1s\ndry_run: true\ngrace: 2s\n":                            `line 3: grace: duplicate key: it is also on line 1`,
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
	"listen: 7327\n":                      `line 1: listen: "7327" is not an address`,
	"listen: localhost:65536\n":           `line 1: listen:…not an address`,
	"listen: http://localhost:80\n":       `line 1: listen:…not an address`,
	"listen: false\n":                     `line 1: listen:…To turn HTTP off`,
	"log: {level: warning}\n":             `line 1: log.level: unknown value…did you mean "warn"?`,
	"log: debug\n":                        `line 1: log: expected "key: value" lines (the keys are format, level)`,
	"state_dir: state\n":                  `line 1: state_dir:…absolute`,
	"state_dir: ~/state\n":                `line 1: state_dir:…~ is not expanded`,
	"web: {config_file: ~/web.yml}\n":     `line 1: web.config_file:…~ is not expanded`,
	"grace: [1s]\n":                       `line 1: grace: expected one value, but found a list`,
	"adopters: [/usr/bin/tini]\n":         `line 1: adopters[0]:…only the name`,

	// Selectors.
	"protect:\n  - {}\n":                                            `line 2: protect[0]: the entry is empty`,
	"only: []\n":                                                    `line 1: only: an empty list could mean everything or nothing`,
	"protect:\n  stack: prod\n":                                     `line 2: protect: expected a list`,
	"protect:\n  - stack:prod\n":                                    `line 2: protect[0]: expected "key: value" lines…a space after each key`,
	"protect:\n  - stack: []\n":                                     `line 2: protect[0].stack: the list is empty`,
	"protect:\n  - stack: \"\"\n":                                   `line 2: protect[0].stack: "": the glob is empty`,
	"protect:\n  - stack: prod[\n":                                  `line 2: protect[0].stack: "prod[": bad glob`,
	"only:\n  - path: /srv/{a\n":                                    `line 2: only[0].path:…bad glob`,
	"protect:\n  - stack: \"!dev\"\n":                               `line 2: protect[0].stack:…cannot be negated`,
	"protect:\n  - stack: !dev\n":                                   `line 2: protect[0].stack: YAML reads "!dev" as a tag`,
	"protect:\n  - stack: {a,b}\n":                                  `line 2: protect[0].stack:…put quotes`,
	"protect:\n  - stack: prod, staging\n":                          `line 2: protect[0].stack:…as a list`,
	"protect:\n  - stack: “prod”\n":                                 `line 2: protect[0].stack:…typographic quotes`,
	"protect:\n  - stack: shop/prod\n":                              `line 2: protect[0].stack:…the stack separately`,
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
	"rules:\n  - {name: pulumi-providers, grace: 1m}\n":                 `line 2: rules[0]:…is not a built-in rule; did you mean "pulumi-provider"?`,
	"rules:\n  - name: pulumi-provider\n  - name: pulumi-provider\n":    `line 3: rules[1]:…already given, as rules[0]`,
	"rules:\n  - {name: pulumi-provider, proof: {}}\n":                  `line 2: rules[0]:…would end processes without a proof`,
	"rules:\n  - {name: pulumi-node-program, proof: {ports: []}}\n":     `line 2: rules[0]:…would end processes without a proof`,
	"rules:\n  - {name: pulumi-provider, match: []}\n":                  `line 2: rules[0].match: the list is empty`,
	"rules:\n  - {name: a, match: [{}]}\n":                              `line 2: rules[0].match[0]: the entry is empty`,
	"rules:\n  - {name: a, match: [{env: A}]}\n":                        `line 2: rules[0].match[0]: env is not enough`,
	"rules:\n  - {name: a, match: [{program: x, env: A=b}]}\n":          `line 2: rules[0].match[0].env: give just the name`,
	"rules:\n  - {name: a, match: [{program: /bin/x}]}\n":               `line 2: rules[0].match[0].program:…only the name`,
	"rules:\n  - {name: a, match: [{script: a, module: b}]}\n":          `line 2: rules[0].match[0]:…both a script and a module`,
	minimalRuleYAML + "    action: terminate\n":                         `line 2: rules[0]: the rule "mine" would end processes without a proof`,
	minimalRuleYAML + "    action: interrupt\n":                         `line 4: rules[0].action: unknown value`,
	minimalRuleYAML + "    proof: {pipes: true}\n":                      `line 4: rules[0].proof.pipes: unknown value…closed`,
	minimalRuleYAML + "    arguments: {switches: [verbose]}\n":          `line 4: rules[0].arguments.switches[0]:…with its dashes`,
	minimalRuleYAML + "    stack: {}\n":                                 `line 4: rules[0].stack: say where to find the value`,
	minimalRuleYAML + "    stack: {flag: --a, env: A}\n":                `line 4: rules[0].stack: say where to find the value`,
	minimalRuleYAML + "    stack: {flag: stack}\n":                      `line 4: rules[0].stack.flag:…with its dashes`,
	minimalRuleYAML + "    stack: {position: 0}\n":                      `line 4: rules[0].stack.position: there is no position 0`,
	minimalRuleYAML + "    proof: {ports: [{name: a}]}\n":               `line 4: rules[0].proof.ports[0]: say where to find the value`,
	minimalRuleYAML + "    proof: {ports: [{env: A}, {env: B}]}\n":      `line 4: rules[0].proof.ports[1]: two ports are called "port"`,
	minimalRuleYAML + "    proof: {ports: [{env: A, host: 0.0.0.0}]}\n": `line 4: rules[0].proof.ports[0].host:…loopback`,

	minimalRuleYAML + "    proof: {pipes: {}}\n":                              `line 4: rules[0].proof.pipes: name at least one stream`,
	minimalRuleYAML + "    proof: {pipes: {lost: []}}\n":                      `line 4: rules[0].proof.pipes: name at least one stream`,
	minimalRuleYAML + "    proof: {pipes: {lost: [out]}}\n":                   `line 4: rules[0].proof.pipes.lost[0]: "out" is not stdin`,
	minimalRuleYAML + "    proof: {pipes: {lost: -1}}\n":                      `line 4: rules[0].proof.pipes.lost: "-1" is not stdin`,
	minimalRuleYAML + "    proof: {pipes: {lots: [1]}}\n":                     `line 4: rules[0].proof.pipes: unknown key…"lost"`,
	minimalRuleYAML + "    proof: {listeners: any}\n":                         `line 4: rules[0].proof.listeners: unknown value`,
	minimalRuleYAML + "    proof: {listeners: none}\n    action: terminate\n": `line 2: rules[0]:…without a proof`,
	"rules:\n  - {name: a, match: [{not_arg: x}]}\n":                          `line 2: rules[0].match[0]: the entry is empty`,
	"rules:\n  - {name: a, match: [{program: x, env: ''}]}\n":                 `line 2: rules[0].match[0].env: give just the name`,
	"rules:\n  - {name: chrome-on-port, action: terminate}\n":                 `line 2: rules[0]:…cannot be set to terminate`,
	"rules:\n  - {name: a, match: [{program: x}], report_only: true}\n":       `line 2: rules[0]: unknown key`,

	// Packs and notices.
	"packs:\n  mcp: report\n  browser: ignore\n": `line 3: packs.browser: unknown pack; did you mean "browsers"?`,
	"packs:\n  mcp: kill\n":                      `line 2: packs.mcp: unknown value`,
	"packs:\n  mcp:\n":                           `line 2: packs.mcp: has no value`,
	"packs: [mcp]\n":                             `line 1: packs: expected "key: value" lines`,
	"notify: {desktop: maybe}\n":                 `line 1: notify.desktop: unknown value`,
	"notify: {command: tell the team}\n":         `line 1: notify.command: expected a list`,
	"notify: {command: ['']}\n":                  `line 1: notify.command: the first word`,

	// Aliases.
	"log: &a {level: info}\nweb: *a\n":                  `line 1: web: unknown key "level"`,
	"protect: [{stack: &a [a*]}]\nonly: [{path: *a}]\n": `line 1: only[0].path[0]:…must start with "/"`,

	// Syntax.
	"grace: 1s\n---\ndry_run: true\n":                   `line 2: a second document`,
	"grace: 1s\n...\n---\ndry_run: true\n":              `line 3: a second document`,
	"grace: 1s\nlog:\n\tlevel: info\n":                  `line 3: not valid YAML…indent with spaces`,
	"protect:\n  - stack: a\n\t- stack: b\n":            `line 3: not valid YAML…indent with spaces`,
	"\tgrace: 1s\n":                                     `line 1: not valid YAML…indent with spaces`,
	"grace: 1s\nprotect:\n  - stack: *prod\n":           `line 3: not valid YAML…put quotes around a glob`,
	"grace: 1s\nonly:\n  - path: **/builds\n":           `line 3: not valid YAML…put quotes around a glob`,
	"grace: 1s\nonly:\n  - stack: [ab]*\n":              `line 3: not valid YAML…put quotes around a glob`,
	"log:\n  level: info\n\n\n format: text\nweb: {}\n": `line 5: not valid YAML…indentation`,
	"grace: 1s\n  dry_run: true\n":                      `line 2: not valid YAML…indentation`,
	"grace: 1s\nlisten: \"x\ndry_run: true\n":           `line 2: not valid YAML`,
	"grace: 1s\nlog:\n\u00a0\u00a0level: info\n":        `line 3:…non-breaking space`,
	"grace:\u00a01s\n# a comment\nlog: {}\n":            `line 1:…non-breaking space`,
	"protect:\n  -\u00a0stack: a\n":                     `line 2:…non-breaking space`,
	"```yaml\ngrace: 1s\n```\n":                         `line 1: not valid YAML…a Markdown fence`,
	"grace = 1s\n":                                      `line 1: expected "key: value" lines…a colon`,
	"- grace: 1s\n":                                     `line 1: expected "key: value" lines…found a list`,
	"grace: 1s\n\x00\n":                                 `line 2:…control character`,
	"protect: &a [*a]\n":                                `line 1: protect[0]: expected "key: value" lines`,
}

func expectRefusal(t *testing.T, text, want string) {
	t.Helper()
	_, p, err := Parse([]byte(text), nil)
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
	expectRefusal(t, savedAsUTF16("\uFEFFgrace: 1s\ngrace", binary.LittleEndian)+"x", "line 2: not valid YAML")
	expectRefusal(t, "grace: 1s\nnotify: {command: [/caf\xe9]}\ndry_run: true\n", "line 2:…save the file as UTF-8")
	expectRefusal(t, "grace: 1s\n# caf\xe9\ndry_run: true\n", "line 2:…save the file as UTF-8")
	parseOrFail(t, "protect: [{path: /caf\uFFFD}]")
}

func TestParseRefusesBombs(t *testing.T) {
	laughs := "a0: &a0 [x]\n"
	for i := 1; i < 20; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	expectRefusal(t, laughs, "line 1: unknown key")
	// This one is within the schema, so the walk over the keys would not stop it.
	wide := "protect: [&s {stack: [" + strings.Repeat("x,", 5000) + "]}" + strings.Repeat(",*s", 5000) + "]"
	expectRefusal(t, wide, "line 1: …alias")
	expectRefusal(t, strings.Repeat("[", 20000), "line 1: not valid YAML…depth")
	expectRefusal(t, "rules:\n"+strings.Repeat("- {}\n", maxRules+1), "line 2: rules: more than")
}

func TestOverrideReplacesJustTheKeysGiven(t *testing.T) {
	for keys, change := range map[string]func(*ruleSpec){
		"grace: 0":                   func(r *ruleSpec) { r.Grace = new(span(0)) },
		"action: ignore":             func(r *ruleSpec) { r.Action = "ignore" },
		"match: [{program: deno}]":   func(r *ruleSpec) { r.Match = []matcherSpec{{Program: []nameGlob{"deno"}}} },
		"arguments: {}":              func(r *ruleSpec) { r.Arguments = &argumentsSpec{} },
		"arguments: {switches: -v}":  func(r *ruleSpec) { r.Arguments = &argumentsSpec{Switches: []switchGlob{"-v"}} },
		"stack: {env: S}":            func(r *ruleSpec) { r.Stack = &source{Env: "S"} },
		"proof: {pipes: closed}":     func(r *ruleSpec) { r.Proof = &proofSpec{Pipes: &pipesSpec{closed: true}} },
		"proof: {}, action: report":  func(r *ruleSpec) { r.Proof, r.Action = &proofSpec{}, "report" },
		"proof: {ports: [{env: E}]}": func(r *ruleSpec) { r.Proof = &proofSpec{Ports: []portSpec{{"port", source{Env: "E"}, ""}}} },
	} {
		t.Run(keys, func(t *testing.T) {
			before := parseOrFail(t, "").Rules[0]
			want := before.spec
			change(&want)
			got := parseOrFail(t, "rules: [{"+keys+", name: pulumi-node-program}]")
			if !reflect.DeepEqual(got.Rules[0].spec, want) {
				t.Errorf("got %+v, want %+v", got.Rules[0].spec, want)
			}
			sameProof := strings.HasPrefix(keys, "grace") || strings.HasPrefix(keys, "action")
			if (got.Rules[0].Basis == before.Basis) != sameProof {
				t.Errorf("the basis went from %s to %s", before.Basis, got.Rules[0].Basis)
			}
			expectRoundTrip(t, got, nil)
			if fresh, err := readPack("packs/pulumi.yaml"); err != nil || !reflect.DeepEqual(fresh.compiled, builtIn().pack("pulumi").compiled) {
				t.Errorf("the override reached the built-in rules (%v)", err)
			}
		})
	}
}

func TestAliasesStandForTheirAnchors(t *testing.T) {
	expectSamePolicy(t,
		parseOrFail(t, "adopters: &one a\nstate_dir: &dir /srv\nprotect: [&s {stack: *one, user: &list [b, c]}, *s]\nonly: [{path: *dir, project: *list}]\nrules: [{name: *one, match: [{arg: *one}]}]"),
		parseOrFail(t, "adopters: a\nstate_dir: /srv\nprotect: [{stack: a, user: [b, c]}, {stack: a, user: [b, c]}]\nonly: [{path: /srv, project: [b, c]}]\nrules: [{name: a, match: [{arg: a}]}]"))
}

func TestRefusedCharactersCanStillBeSelected(t *testing.T) {
	for pattern, name := range map[string]string{`a\/b`: "a/b", `\$a`: "$a", `\!a`: "!a", `a?b`: "a b", `host$`: "host$"} {
		if p := parseOrFail(t, "protect: [{stack: '"+pattern+"'}]"); !matchAny(p.Protect[0].spec.Stack, name) {
			t.Errorf("%s does not match %q", pattern, name)
		}
	}
}

func TestNewRuleOnlyReports(t *testing.T) {
	p := parseOrFail(t, minimalRuleYAML)
	if r := p.Named("mine"); r.Action != Report || r.Grace != nil || r.Advisory {
		t.Errorf("the rule is %+v", r)
	}
}

func expectRoundTrip(t *testing.T, p loaded, resolve func(string) string) {
	t.Helper()
	text, err := YAML(p.Settings, p.Set)
	if err != nil {
		t.Fatal(err)
	}
	settings, set, err := Parse(text, resolve)
	if err != nil {
		t.Fatalf("%v, in:\n%s", err, text)
	}
	expectSamePolicy(t, loaded{settings, set}, p)
}

// FuzzParse holds that no file panics, that an error has a line, and that what loads can be printed and loaded again.
func FuzzParse(f *testing.F) {
	f.Add([]byte(""))
	f.Add([]byte(everyKeyYAML))
	f.Add([]byte(savedAsUTF16(everyKeyYAML, binary.BigEndian)))
	f.Add([]byte(`protect: [{stack: ["null", "~", "<<", "a:b", "#", "*", "1e3", "\\!", "-"], path: "/a b/\\[c\\]//"}]`))
	for text := range refusedFiles {
		f.Add([]byte(text))
	}
	hasLine := regexp.MustCompile(`^line [1-9][0-9]*: `)
	unchanged := func(dir string) string { return dir }
	f.Fuzz(func(t *testing.T, data []byte) {
		settings, set, err := Parse(data, unchanged)
		if err != nil {
			if !hasLine.MatchString(err.Error()) {
				t.Errorf("no line in %q", err)
			}
			return
		}
		expectRoundTrip(t, loaded{settings, set}, unchanged)
	})
}
