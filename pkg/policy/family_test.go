package policy

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	runScript      = "/srv/app/node_modules/@pulumi/pulumi/cmd/run/index.js"
	dynamicScript  = "/srv/app/node_modules/@pulumi/pulumi/cmd/dynamic-provider/index.js"
	optOutVariable = "REAPERD_PROTECT"
	wrapperScript  = "/opt/bin/pulumi-resource-pulumi-nodejs"

	enginePort = 41000
	engineAt   = "127.0.0.1:41000"
	monitorAt  = "127.0.0.1:41001"
)

// deployment is the processes of one update, with the groups, pipes and sockets that the real CLI gives them.
type deployment struct {
	shell, cli, host, program, esbuild, provider, wrapper, dynamic *row
}

func (d deployment) members() []*row {
	return []*row{d.host, d.program, d.esbuild, d.provider, d.wrapper, d.dynamic}
}

// login starts a user's shell on a terminal.
func (tb *host) login(uid uint32) *row {
	terminal := tb.spawn(tb.rows[1], "/usr/bin/login").setsid()
	shell := tb.spawn(terminal, "-bash").setpgid().as(uid)
	shell.directory = "/srv/app"
	shell.streams = [3]proc.Stream{{Kind: proc.Device}, {Kind: proc.Device}, {Kind: proc.Device}}
	return shell
}

// container starts pid 1 of new PID and network namespaces.
func (tb *host) container(args ...string) *row {
	first := tb.spawn(tb.spawn(tb.rows[1], "containerd-shim-runc-v2").setsid(), args...).setsid()
	first.Init, first.network = true, uint64(first.PID)
	return first
}

func programArgs(engine, monitor, stack string) []string {
	return []string{"node", runScript, "--monitor", monitor, "--engine", engine, "--project", "shop", "--stack", stack, "."}
}

// plugin starts a process as an engine does: in a group of its own, on three pipes.
func (tb *host) plugin(engine *row, args ...string) *row {
	r := tb.spawn(engine, args...).setpgid()
	r.env["TF_PLUGIN_MAGIC_COOKIE"] = "x" // as go-plugin does; it means nothing to any other plugin
	tb.pipe(r, engine, 0, 1, 2)
	return r
}

// deploy starts an update that uses five ports, of which the first is the engine's and the second the monitor's.
func (tb *host) deploy(shell *row, port int, stack string) deployment {
	d := deployment{shell: shell, cli: tb.spawn(shell, "pulumi", "up", "--yes").setpgid()}
	engine, monitor := loopback(port), loopback(port+1)
	tb.listen(d.cli, engine)
	serve := func(r *row, address string) {
		tb.listen(r, address)
		tb.connect(d.cli, r, address)
	}
	d.host = tb.plugin(d.cli, "pulumi-language-nodejs", engine)
	serve(d.host, loopback(port+2))
	tb.listen(d.host, monitor)

	d.program = tb.spawn(d.host, programArgs(engine, monitor, stack)...)
	d.program.streams[0] = proc.Stream{}
	tb.pipe(d.program, d.host, 1, 2)
	tb.connect(d.program, d.host, monitor)
	tb.connect(d.program, d.cli, engine)
	d.esbuild = tb.spawn(d.program, "esbuild", "--service=0.21.5")
	tb.connectUnix(d.esbuild, d.program, "")

	d.provider = tb.plugin(d.cli, "pulumi-resource-aws", engine)
	serve(d.provider, loopback(port+3))
	d.wrapper = tb.plugin(d.cli, "/bin/sh", wrapperScript, engine)
	d.dynamic = tb.spawn(d.wrapper, "node", dynamicScript, engine)
	serve(d.dynamic, loopback(port+4))
	return d
}

// kill ends the processes together with their connections.
func (tb *host) kill(rows ...*row) {
	for _, r := range rows {
		tb.exit(r)
		tb.disconnect(r)
	}
}

// disconnect closes the process's sockets, and with them the far ends of its connections.
func (tb *host) disconnect(r *row) {
	closed := r.sockets
	r.sockets = nil
	for _, gone := range closed {
		for _, other := range tb.rows {
			kept := other.sockets[:0]
			for _, s := range other.sockets {
				tcp := !s.Unix && !s.Listening && s.Local == gone.Remote && s.Remote == gone.Local
				if unix := s.Unix && (s.Peer == gone.End || s.PeerPID == r.PID); !tcp && !unix {
					kept = append(kept, s)
				}
			}
			other.sockets = kept
		}
	}
}

func parseOrFail(t *testing.T, text string) *Policy {
	t.Helper()
	p, err := Parse([]byte(text), nil)
	if err != nil {
		t.Fatalf("Parse(%q): %v", text, err)
	}
	return p
}

// words expands the short names that keep command lines readable.
func words(line string) []string {
	return strings.Fields(strings.NewReplacer(
		"RUN", runScript, "PYEXEC", "/opt/bin/pulumi-language-python-exec",
		"PORTS", "--monitor "+monitorAt+" --engine "+engineAt, "ENGINE", engineAt,
	).Replace(line))
}

type commandLine struct {
	Note, Rule, Engine string
	Argv               []string
	Env                map[string]string
}

func readCommandLines(t *testing.T) []commandLine {
	t.Helper()
	data, err := os.ReadFile("../../pkg/policy/rules/testdata/command-lines.json")
	var lines []commandLine
	if err = errors.Join(err, json.Unmarshal(data, &lines)); err != nil || len(lines) == 0 {
		t.Fatalf("read %d command lines: %v", len(lines), err)
	}
	return lines
}
