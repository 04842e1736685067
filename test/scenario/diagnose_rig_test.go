package scenario

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// diagnoseSecret is in the environment, the config and the inputs of every hanging program, and must be in no output.
const diagnoseSecret = "hunter2-in-the-program"

// hangSpec describes a run of testdata/diagnose. The zero value is a preview of index.js under the stand-in engine.
type hangSpec struct {
	steps string
	// operation is the CLI's command.
	operation string
	realCLI   bool
	// compiler is ts-node or tsx, and makes index.ts the program.
	compiler string
	// port is $PORT for the steps.
	port string
	// inspectPort is the value of --inspect-port. By default each run has a loopback port of its own.
	inspectPort string
}

// hungProgram is a program that has taken its steps.
type hungProgram struct {
	project
	cli     running
	program *h.Process
	source  string
	// inspector is where its inspector would listen.
	inspector string
}

func unusedPort() string {
	_, port, _ := strings.Cut(h.UnusedAddress(), ":")
	return port
}

func startHang(t *testing.T, w *h.World, spec hangSpec) hungProgram {
	inspectPort := cmp.Or(spec.inspectPort, unusedPort())
	g := hungProgram{project: newProject(t, w, newSDK), source: "index.js", inspector: "127.0.0.1:" + inspectPort}
	if spec.compiler != "" {
		g.source = "index.ts"
		must(t, os.Remove(g.path("index.js")))
	}
	g.write(g.source, readFile(t, testdata("diagnose", g.source)))
	g.write("package.json", fmt.Sprintf(`{"name": "shop", "main": %q}`, g.source))
	g.write("Pulumi.yaml", fmt.Sprintf("name: shop\nruntime: {name: nodejs, options: {typescript: %t}}\n", spec.compiler == "ts-node"))
	if strings.Contains(spec.steps, "exec-sync") {
		must(t, exec.Command("mkfifo", g.path("gate")).Run())
	}

	cmd := g.engineCommand(spec)
	options := "--inspect-port=" + inspectPort
	if spec.compiler == "tsx" {
		options += " --import " + testdata("sdk", "tsx", "node_modules", "tsx", "dist", "loader.mjs")
	}
	cmd.Env = append(cmd.Env, "NODE_OPTIONS="+options, "PORT="+spec.port, "DB_PASSWORD="+diagnoseSecret, "PULUMI_NODEJS_TRANSPILE_ONLY=true")
	g.cli = start(t, w, cmd)
	g.waitFile(g.cli, "ready")
	g.program = g.trackProgram()
	g.cli.Descendants()
	return g
}

// trackProgram follows the process whose pid is in the file "ready".
func (p project) trackProgram() *h.Process {
	const file = "ready"
	p.w.Eventually("the pid", func() bool { return strings.HasSuffix(readFile(p.t, p.path(file)), "\n") })
	pid, err := strconv.Atoi(strings.TrimSpace(readFile(p.t, p.path(file))))
	must(p.t, err)
	return p.w.Track(pid, "the program")
}

func (g hungProgram) engineCommand(spec hangSpec) *exec.Cmd {
	operation := cmp.Or(spec.operation, "preview")
	if spec.realCLI {
		g.pulumi("", "stack", "init", "dev")
		args := []string{operation, "--non-interactive", "--config", "token=" + diagnoseSecret}
		if operation == "up" {
			args = append(args, "--yes")
		}
		return g.command(spec.steps, "pulumi", args...)
	}
	// Under this name it is the CLI, as the one from npm is.
	g.write("pulumi", readFile(g.t, testdata("engine.js")))
	cmd := g.command(spec.steps, "node", "pulumi", operation)
	cmd.Env = append(cmd.Env, fmt.Sprintf(`PULUMI_CONFIG={"shop:token": %q}`, diagnoseSecret), "DRY_RUN=true")
	if spec.compiler == "ts-node" {
		cmd.Env = append(cmd.Env, "PULUMI_NODEJS_TYPESCRIPT=true")
	}
	return cmd
}

func (g hungProgram) write(name, content string) {
	must(g.t, os.WriteFile(g.path(name), []byte(content), 0o644))
}

// diagnose runs the command on the program, and expects the exit code.
func (g hungProgram) diagnose(code int, flags ...string) report.Diagnosis {
	g.t.Helper()
	result := g.w.Expect(code, append([]string{"diagnose", g.program.Arg(), "--json"}, flags...)...)
	if strings.Contains(result.Stdout+result.Stderr, diagnoseSecret) {
		g.t.Errorf("a secret is in the output: %v", result)
	}
	found := h.Decode[report.Diagnosis](g.t, result.Stdout)
	if found.Inspection != nil && found.Inspection.CloserPID != 0 {
		g.w.Track(found.Inspection.CloserPID, "the closer")
	}
	return found
}

// inspect expects an answer, and that the port is closed afterwards.
func (g hungProgram) inspect() report.Diagnosis {
	g.t.Helper()
	found := g.diagnose(0, "--inspect", "--yes")
	if g.inspectorIsOpen() || !g.program.Alive() {
		g.t.Errorf("the port is still open, or the program has gone: %+v", found.Inspection)
	}
	return found
}

func (g hungProgram) inspectorIsOpen() bool {
	connection, err := net.Dial("tcp", g.inspector)
	return err == nil && connection.Close() == nil
}

// waitForInspectorToCatchUp returns once the inspector's thread has dealt with every client that has hung up. Node
// crashes if that thread finds a hang-up and an answer for the same client at once.
func (g hungProgram) waitForInspectorToCatchUp() {
	response, err := http.Get("http://" + g.inspector + "/json/version")
	must(g.t, err)
	must(g.t, response.Body.Close())
}

// timesOpened counts Node's own word that it has opened the inspector.
func (g hungProgram) timesOpened() int { return strings.Count(g.cli.output(), "Debugger listening") }

// assertAt checks that the place is the line of the source that has the mark.
func (g hungProgram) assertAt(place *report.Place, mark, function string) {
	g.t.Helper()
	before, _, marked := strings.Cut(readFile(g.t, g.path(g.source)), "// here: "+mark+"\n")
	line := strings.Count(before, "\n") + 1
	if !marked || place == nil || place.File != g.path(g.source) || place.Line != line || place.Function != function || place.Library {
		g.t.Errorf("%s is placed at %+v, want %q at %s:%d", mark, place, function, g.source, line)
	}
}

// assertCanExit lets the timer or the loop end.
func (g hungProgram) assertCanExit() {
	g.finish()
	g.program.WaitGone()
}

func watchedIn(t *testing.T, found report.Diagnosis, p *h.Process) report.Watched {
	t.Helper()
	for _, watched := range found.Processes {
		if watched.PID == p.PID {
			return watched
		}
	}
	t.Fatalf("%v is not in %+v", p, found)
	return report.Watched{}
}

func assertCause(t *testing.T, found report.Diagnosis, cause report.Cause, pid int) {
	t.Helper()
	if found.Cause != cause || found.PID != pid {
		t.Errorf("the cause is %s (%d), want %s (%d): %+v", found.Cause, found.PID, cause, pid, found)
	}
}

// onlyHolder stops the test unless just one thing keeps the program from exiting.
func onlyHolder(t *testing.T, found report.Diagnosis, kind string) report.Holder {
	t.Helper()
	holders := found.Inspection.Holders
	if len(holders) != 1 || holders[0].Kind != kind {
		t.Fatalf("want one %s: %+v", kind, found.Inspection)
	}
	return holders[0]
}
