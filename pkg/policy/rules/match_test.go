package rules

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

type commandLine struct {
	Note   string
	Argv   []string
	Env    map[string]string
	Rule   string
	Engine string
}

func readCommandLines(t testing.TB) []commandLine {
	t.Helper()
	data, err := os.ReadFile("testdata/command-lines.json")
	if err != nil {
		t.Fatal(err)
	}
	var lines []commandLine
	if err := json.Unmarshal(data, &lines); err != nil || len(lines) == 0 {
		t.Fatalf("read %d command lines: %v", len(lines), err)
	}
	return lines
}

const (
	runScript     = "/srv/app/node_modules/@pulumi/pulumi/cmd/run/index.js"
	wrapperScript = "/opt/bin/pulumi-resource-pulumi-nodejs"
	engineAt      = "127.0.0.1:41000"
	monitorAt     = "127.0.0.1:41001"
)

func environment(variables map[string]string) EnvReader {
	return func(names []string) (map[string]string, error) {
		values := map[string]string{}
		for _, name := range names {
			if value, set := variables[name]; set {
				values[name] = value
			}
		}
		return values, nil
	}
}

func identify(t *testing.T, set *Set, args []string, variables map[string]string) Identity {
	t.Helper()
	id, err := set.Identify(args, "kernel", environment(variables))
	if err != nil {
		t.Fatal(err)
	}
	if (id.Match != nil || id.Engine != nil) && !set.Selects(args, "") {
		t.Errorf("the filter hides %q", args)
	}
	return id
}

func ruleAndEngine(m *Match) (rule, engine string) {
	if m == nil {
		return "", ""
	}
	if len(m.Addresses) > 0 {
		engine = m.Addresses[0].Text
	}
	return m.Rule.Name, engine
}

func (line commandLine) check(t *testing.T, config string) {
	t.Helper()
	if rule, engine := ruleAndEngine(identify(t, parseOrFail(t, config).Set, line.Argv, line.Env).Match); rule != line.Rule || engine != line.Engine {
		t.Errorf("%q gives rule %q and engine %q, want %q and %q", line.Argv, rule, engine, line.Rule, line.Engine)
	}
}

func TestRealCommandLines(t *testing.T) {
	for _, line := range readCommandLines(t) {
		t.Run(line.Note, func(t *testing.T) { line.check(t, "") })
	}
}

// words expands the short names that keep the cases below readable.
func words(line string) []string {
	return strings.Fields(strings.NewReplacer(
		"RUN", runScript, "WRAPPER", wrapperScript, "PYEXEC", "/opt/bin/pulumi-language-python-exec",
		"PORTS", "--monitor "+monitorAt+" --engine "+engineAt, "ENGINE", engineAt,
	).Replace(line))
}

func TestInterpretersRunTheScript(t *testing.T) {
	for rule, lines := range map[string][]string{
		"pulumi-node-program": {
			"node -- RUN PORTS .",
			"node --require ts-node/register --loader=x --no-warnings RUN PORTS .",
			"node " + strings.Repeat("--conditions development ", 2000) + "RUN PORTS .",
			"node22 RUN --dry-run PORTS .",
			"node RUN PORTS --engine ENGINE .",
			"node RUN PORTS . -e 1",
			"bun --smol run --preload x.ts RUN PORTS .",
		},
		"pulumi-python-program": {
			"python3 -uB PYEXEC PORTS .",
			"python3 -uW ignore -Xdev PYEXEC PORTS .",
			"python3 -Wignore::ResourceWarning:c PYEXEC PORTS .",
			"python3 -Xfrozen_modules=off -m debugpy --listen 127.0.0.1:5678 --wait-for-client --log-to /tmp/d PYEXEC PORTS .",
		},
		"pulumi-provider": {
			"sh -eu WRAPPER ENGINE",
			"bash -eo pipefail WRAPPER --logtostderr ENGINE",
			"python3 -um pulumi.dynamic ENGINE",
			"python3 -mpulumi.run.plugin name -v=9 ENGINE",
		},
		"": {
			"node -e RUN PORTS", "node --eval=1 RUN PORTS", "node -p RUN PORTS", "node --check RUN PORTS", "node - RUN PORTS",
			"node lint.js RUN PORTS", "node --require RUN app.js PORTS", "node --import=RUN app.js PORTS",
			"node RUN.bak PORTS", "node /srv/not@pulumi/pulumi/cmd/run/index.js PORTS", "nodemon RUN PORTS",
			"bun build RUN PORTS", "vim RUN PORTS", "sudo node RUN PORTS", "node", "node --require",
			"sh -c WRAPPER ENGINE", "sh -ec WRAPPER ENGINE", "bash -n WRAPPER ENGINE", "bash -s WRAPPER ENGINE",
			"sh build.sh WRAPPER ENGINE", "bash --rcfile WRAPPER", "tail -f WRAPPER ENGINE",
			"python3 -c PYEXEC PORTS", "python3 -uc PYEXEC PORTS", "python3 -m pylint PYEXEC PORTS",
			"python3 tool.py -m pulumi.dynamic ENGINE", "python3 -m pulumi.dynamics ENGINE", "python3 -m",
		},
	} {
		for _, text := range lines {
			line := commandLine{Argv: words(text), Rule: rule}
			if rule != "" {
				line.Engine = engineAt
			}
			t.Run(text[:min(len(text), 60)], func(t *testing.T) { line.check(t, "") })
		}
	}
}

func TestJoinedLineIsNoMatch(t *testing.T) {
	joined := strings.Join(words("node RUN PORTS ."), " ")
	commandLine{Argv: []string{joined}}.check(t, "")
	commandLine{Argv: []string{"sh", "-c", joined}}.check(t, "")
}

func TestOnlyALoopbackAddressCanBeProvedClosed(t *testing.T) {
	_, set := Default()
	for want, engines := range map[string][]string{
		"[127.0.0.1:41000]":             {"ENGINE", "[::ffff:127.0.0.1]:41000", "ENGINE --engine ENGINE", "tcp://ENGINE", "http://ENGINE/secret?a=b"},
		"[127.8.9.1:41000]":             {"127.8.9.1:41000"},
		"[[::1]:41000]":                 {"[::1]:41000", "http://[::1]:41000/"},
		"[127.0.0.1:41000 [::1]:41000]": {"localhost:41000", "http://localhost:41000", "localhost:41000/lambda/secret"},
		"[]": {
			"", "41000", ":41000", "127.0.0.1", "127.0.0.1:0", "127.0.0.1:65536", "localhost:0", "localhost:http", "0.0.0.0:41000",
			"[::]:41000", "10.0.0.5:41000", "[fe80::1%lo]:41000", "[::1%lo]:41000", "example.com:41000", "http://localhost",
			"http://me:secret@ENGINE", "http://ENGINE@example.com", "http://example.com/ENGINE", "unix:///ENGINE", "a/http://ENGINE",
			"ENGINE --engine 127.0.0.1:41002", "127.0.0.1:41002 --engine=ENGINE",
		},
	} {
		for _, engine := range engines {
			got := identify(t, set, words("node RUN --engine "+engine+" --monitor "+monitorAt+" ."), nil).Match.Addresses[0]
			if fmt.Sprint(got.Targets()) != want || (got.Problem == "") == (want == "[]") || strings.Contains(got.Text+got.Problem, "secret") {
				t.Errorf("%s gives %#v and %v, want %s", engine, got, got.Targets(), want)
			}
		}
	}
}

func TestCustomRuleTakesABarePortAndAVariable(t *testing.T) {
	const config = `
rules:
  - name: worker
    match: [{program: worker, arg: --serve, not_arg: --debug, env: WORKER_ID}]
    proof: {ports: [{flag: --port, host: "::1"}]}`
	marked := map[string]string{"WORKER_ID": ""}
	commandLine{Argv: words("worker --serve --port 5000"), Env: marked, Rule: "worker", Engine: "[::1]:5000"}.check(t, config)
	commandLine{Argv: words("worker --serve --port 5000")}.check(t, config)
	commandLine{Argv: words("worker --server --port 5000"), Env: marked}.check(t, config)
	commandLine{Argv: words("worker --serve --port 5000 --debug"), Env: marked}.check(t, config)
}

func TestEngines(t *testing.T) {
	_, set := Default()
	for line, want := range map[string]Engine{
		"pulumi up --yes -s prod":                           {"pulumi", true, "up", Labels{Stack: "prod"}},
		"pulumi --non-interactive pre --stack=acme/prod":    {"pulumi", true, "preview", Labels{Stack: "prod"}},
		"pulumi -C watch down --stack acme/shop/prod":       {"pulumi", true, "destroy", Labels{"shop", "prod"}},
		"pulumi up --message watch":                         {"pulumi", true, "up", Labels{}},
		"pulumi --some-new-switch watch":                    {"pulumi", true, "watch", Labels{}},
		"pulumi config set password hunter2":                {"pulumi", true, "", Labels{}},
		"node /usr/lib/node_modules/.bin/pulumi refresh -y": {"pulumi", true, "refresh", Labels{}},
		"pulumi-3.1 up":                                     {"pulumi", false, "up", Labels{}},
		"tofu -chdir=a apply -auto-approve":                 {"terraform", true, "apply", Labels{}},
	} {
		if got := identify(t, set, words(line), nil).Engine; got == nil || *got != want {
			t.Errorf("%s: %+v; want %+v", line, got, want)
		}
	}
	if !identify(t, set, words("pulumi up --attach-debugger"), nil).Debugger {
		t.Error("the debugger is missed")
	}
	if id, _ := set.Identify(words("renamed up"), "pulumi", nil); id.Engine == nil || id.Engine.Exact {
		t.Errorf("by the kernel's name: %+v", id.Engine)
	}
}

func TestOnlyPulumiIsBeyondAUsersRule(t *testing.T) {
	set := parseOrFail(t, "rules: [{name: all, match: [{program: '*'}]}]").Set
	if id := identify(t, set, words("pulumi up"), nil); id.Match != nil || id.Engine == nil {
		t.Errorf("pulumi is %+v", id)
	}
	if id := identify(t, set, words("tofu apply"), nil); id.Match == nil || id.Engine == nil {
		t.Errorf("tofu is %+v", id)
	}
}

func TestExecutableShowsNoCommandLine(t *testing.T) {
	_, set := Default()
	for _, test := range [][3]string{
		{"/usr/bin/node", "MainThread", "node"}, {"/my tools/node", "MainThread", "node"},
		{"node (vitest 1)", "node (vitest 1)", "node"}, {"tool --token a/secret", "tool", "tool"},
	} {
		if id, _ := set.Identify([]string{test[0]}, test[1], nil); id.Executable != test[2] {
			t.Errorf("%q is shown as %q", test[0], id.Executable)
		}
	}
}

func TestUnreadableEnvironmentIsADoubtWhereARuleCouldTerminate(t *testing.T) {
	_, set := Default()
	denied := func([]string) (map[string]string, error) { return nil, os.ErrPermission }
	for _, program := range []string{"pulumi-go.1", "terraform-provider-a"} {
		if id, err := set.Identify([]string{program}, "", denied); !errors.Is(err, os.ErrPermission) || id.Match == nil {
			t.Errorf("%s: %+v, %v", program, id, err)
		}
	}
	if id, err := set.Identify([]string{"npm run dev"}, "", denied); err != nil || id.Match != nil {
		t.Errorf("another user's dev server: %+v, %v", id, err)
	}
}

func TestZombieIsKnownByAProgramsNameAlone(t *testing.T) {
	_, set := Default()
	for name, want := range map[string]string{
		"pulumi-language": "pulumi-language-host", "pulumi-resource": "pulumi-provider", "terraform-provi": "terraform-provider",
		"node": "", "npm run dev": "", "chrome": "", "pulumi-": "", "": "",
	} {
		if got := set.OfZombie(name); got != set.Named(want) || set.Selects(nil, name) != (want != "") {
			t.Errorf("%q is known as %+v, want %q", name, got, want)
		}
	}
}

func TestChildOfHost(t *testing.T) {
	_, set := Default()
	host := identify(t, set, words("pulumi-language-go ENGINE"), nil).Match
	program := map[string]string{"PULUMI_CONFIG_SECRET_KEYS": "[]"}
	ours := map[string]string{"PULUMI_ENGINE": engineAt, "PULUMI_STACK": "dev"}
	outer := map[string]string{"PULUMI_ENGINE": "127.0.0.1:9", "PULUMI_STACK": "outer", "PULUMI_CONFIG_SECRET_KEYS": "[]"}
	for _, test := range []struct {
		host, line  string
		env         map[string]string
		rule, stack string
	}{
		{"python", "python3 /src/provider --logtostderr ENGINE", nil, "pulumi-provider", ""},
		{"python", "python3 /src/provider ENGINE", outer, "pulumi-provider", ""},
		{"python", "python3 /src/provider 127.0.0.1:9", nil, "", ""},
		{"nodejs", "sh shim --engine ENGINE", nil, "", ""},
		{"nodejs", "sh shim --engine ENGINE", program, "pulumi-node-program", ""},
		{"nodejs", "my-title", outer, "pulumi-node-program", ""},
		{"python", "my-title", program, "pulumi-python-program", ""},
		{"go", "/srv/prebuilt", ours, "pulumi-go-program", "dev"},
		{"dotnet", "dotnet app.dll", ours, "pulumi-go-program", "dev"},
		{"go", "go build", map[string]string{"PULUMI_ENGINE": "127.0.0.1:9"}, "", ""},
	} {
		got, err := set.ChildOfHost(host, "pulumi-language-"+test.host, words(test.line), environment(test.env))
		rule, engine := ruleAndEngine(got)
		if err != nil || rule != test.rule || (got != nil && (engine != engineAt || got.Labels.Stack != test.stack)) {
			t.Errorf("%+v gives %s, %+v, %v", test, rule, got, err)
		}
	}
	for _, parent := range []string{"pulumi-language-go", "pulumi-resource-aws ENGINE"} {
		if got, _ := set.ChildOfHost(identify(t, set, words(parent), nil).Match, "", words("x ENGINE"), environment(ours)); got != nil {
			t.Errorf("%s gave its child a role", parent)
		}
	}
}

var commonLines = []string{
	"/usr/sbin/sshd -D", "bash -ec make", "-zsh", "node --max-old-space-size=4096 /srv/app/dist/server.js", "sleep 100",
	"python3 -uB /srv/app/manage.py runserver", "python3 -m http.server", "postgres -D /data", "/opt/chrome/chrome --type=renderer",
}

func TestSelectsAllocatesNothing(t *testing.T) {
	_, set := Default()
	for _, line := range commonLines {
		args, selected := words(line), false
		if allocations := testing.AllocsPerRun(10, func() { selected = set.Selects(args, "") }); allocations > 0 || selected {
			t.Errorf("%s: %v allocations, selected %t", line, allocations, selected)
		}
	}
}

func BenchmarkSelects(b *testing.B) {
	_, set := Default()
	var lines [][]string
	for _, line := range commonLines {
		lines = append(lines, words(line))
	}
	for i := 0; b.Loop(); i++ {
		set.Selects(lines[i%len(lines)], "")
	}
}

// FuzzMatch takes a command line as the kernel gives it, with a NUL between arguments.
func FuzzMatch(f *testing.F) {
	for _, line := range readCommandLines(f) {
		f.Add(strings.Join(line.Argv, "\x00"))
	}
	f.Add("")
	f.Add("python3\x00-um\x00debugpy\x00--listen")
	_, set := Default()
	f.Fuzz(func(t *testing.T, line string) {
		argv := strings.Split(line, "\x00")
		found := identify(t, set, argv, nil).Match
		if strings.Join(argv, "\x00") != line {
			t.Fatal("the arguments, which the scanner shares, were changed")
		}
		if c := parseCommand(argv); c.script != "" && !slices.Contains(argv[1:], c.script) {
			t.Fatalf("the script %q is no whole argument", c.script)
		}
		if m := identify(t, set, append([]string{"less"}, argv...), nil).Match; m != nil {
			t.Fatalf("a pager matches %s", m.Rule.Name)
		}
		for _, a := range cmp.Or(found, &Match{}).Addresses {
			if (a.Problem == "") != (len(a.Targets()) > 0) {
				t.Fatalf("%#v must have either a problem or something to check", a)
			}
		}
	})
}
