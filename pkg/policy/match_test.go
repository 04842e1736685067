package policy

import (
	"encoding/json"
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

func (line commandLine) check(t *testing.T, config string) {
	w := newWorld(t, config)
	r := w.spawn(w.login(alice), line.Argv...)
	r.env = line.Env
	f := w.look().finding(r)
	if f.Rule != line.Rule || f.Addresses["engine"] != line.Engine {
		t.Errorf("%q gives rule %q and engine %q, want %q and %q", line.Argv, f.Rule, f.Addresses["engine"], line.Rule, line.Engine)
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
	for want, engines := range map[Verdict][]string{
		Orphaned: {"ENGINE", "127.8.9.1:41000", "localhost:41000", "[::1]:41000", "[::ffff:127.0.0.1]:41000", "ENGINE --engine ENGINE"},
		Unknown: {
			"", "41000", ":41000", "127.0.0.1", "127.0.0.1:0", "127.0.0.1:65536", "localhost:0", "localhost:http", "0.0.0.0:41000",
			"[::]:41000", "10.0.0.5:41000", "[fe80::1%lo]:41000", "[::1%lo]:41000", "example.com:41000", "tcp://ENGINE",
			"ENGINE --engine 127.0.0.1:41002", "127.0.0.1:41002 --engine=ENGINE",
		},
	} {
		for _, engine := range engines {
			t.Run(engine, func(t *testing.T) {
				w := newWorld(t, "")
				args := words("node RUN --engine " + engine + " --monitor " + monitorAt + " .")
				adopted, byHand := w.spawn(w.rows[1], args...), w.spawn(w.login(alice), args...)
				if w.look().expect(want, adopted); want == Unknown {
					w.expectBecause(Unknown, byHand, "engine address")
				}
			})
		}
	}
}

func TestCustomRuleTakesABarePortAndAVariable(t *testing.T) {
	w := newWorld(t, `
rules:
  - name: worker
    match: [{program: worker, arg: --serve, env: WORKER_ID}]
    proof: {ports: [{flag: --port, host: "::1"}]}
    action: terminate`)
	marked, otherMode := w.spawn(w.rows[1], "worker", "--serve", "--port", "5000"), w.spawn(w.rows[1], "worker", "--server", "--port", "5000")
	marked.env["WORKER_ID"], otherMode.env["WORKER_ID"] = "", "1"
	unmarked := w.spawn(w.rows[1], marked.args...)
	owner := w.spawn(w.rows[1], "pulumi")
	w.listen(owner, "127.0.0.1:5000")
	w.look().expect(Orphaned, marked)
	w.expect(unlisted, unmarked, otherMode)
	w.listen(owner, "[::1]:5000")
	w.look().expect(Live, marked)
}

func TestInvocation(t *testing.T) {
	for line, want := range map[string]invocation{
		"pulumi up --yes -s prod":                           {operation: "up", labels: labels{stack: "prod"}},
		"pulumi --non-interactive pre --stack=acme/prod":    {operation: "preview", labels: labels{stack: "prod"}},
		"pulumi -C watch down --stack acme/shop/prod":       {operation: "destroy", labels: labels{"shop", "prod"}},
		"pulumi up --message watch":                         {operation: "up"},
		"pulumi --some-new-switch watch":                    {operation: "watch"},
		"pulumi config set password hunter2":                {},
		"node /usr/lib/node_modules/.bin/pulumi refresh -y": {operation: "refresh"},
	} {
		c := parseCommand(words(line))
		if got, _ := c.invocation(); !c.isCLI() || got.operation != want.operation || got.labels != want.labels {
			t.Errorf("%s: CLI %t, %+v; want %+v", line, c.isCLI(), got, want)
		}
	}
}

// FuzzMatch takes a command line as the kernel gives it, with a NUL between arguments.
func FuzzMatch(f *testing.F) {
	for _, line := range readCommandLines(f) {
		f.Add(strings.Join(line.Argv, "\x00"))
	}
	f.Add("")
	f.Add("python3\x00-um\x00debugpy\x00--listen")
	p := Default()
	noVariables := func([]string) (map[string]string, error) { return nil, nil }
	f.Fuzz(func(t *testing.T, line string) {
		argv := strings.Split(line, "\x00")
		c := parseCommand(argv)
		c.invocation()
		found, err := p.matchCommand(&c, noVariables)
		switch {
		case err != nil:
			t.Fatal(err)
		case strings.Join(argv, "\x00") != line:
			t.Fatal("the arguments, which the scanner shares, were changed")
		case c.script != "" && !slices.Contains(argv[1:], c.script):
			t.Fatalf("the script %q is no whole argument", c.script)
		case p.Selects(argv, "") != (found != nil || c.isCLI()):
			t.Fatal("the filter and the matcher disagree")
		}
		mention := parseCommand(append([]string{"less"}, argv...))
		if m, _ := p.matchCommand(&mention, noVariables); m != nil {
			t.Fatalf("a pager matches %s", m.rule.name)
		}
		if found == nil {
			return
		}
		for _, a := range found.addresses {
			if (a.problem == nil) != (len(a.targets) > 0) {
				t.Fatalf("%+v must have either a problem or something to check", a)
			}
			for _, target := range a.targets {
				if !target.Addr().IsLoopback() || target.Port() == 0 {
					t.Fatalf("%s could be dialled", target)
				}
			}
		}
	})
}
