//go:build linux && root

// Package packs tries the packs on the real tools, which the script install puts in bin/_packs.
package packs

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

func installed(path string) string { return filepath.Join(h.Repository(), "bin", "_packs", path) }

type world struct {
	*h.World
	t *testing.T
}

// newWorld makes a project whose node_modules is one of the installed sets of packages.
func newWorld(t *testing.T, packages string) world {
	if !h.Isolated() {
		t.Fatal("the real tools are run only in a network namespace of their own")
	}
	w := world{h.New(t), t}
	modules, err := filepath.EvalSymlinks(installed(packages + "/node_modules"))
	if err != nil {
		t.Fatalf("%v: run test/packs/install", err)
	}
	w.check(os.Symlink(modules, w.Path("node_modules")))
	w.write("package.json", "{}")
	return w
}

func (w world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w world) write(name, text string) {
	w.t.Helper()
	w.check(os.WriteFile(w.Path(name), []byte(text), 0o644))
}

// command prepares a shell line that runs in a session of its own and writes to a file, which a failed test shows.
func (w world) command(line string) *exec.Cmd {
	w.t.Helper()
	output, err := os.CreateTemp(w.Home, "output")
	w.check(err)
	w.t.Cleanup(func() {
		if text, _ := os.ReadFile(output.Name()); w.t.Failed() {
			w.t.Logf("%s\n%s", line, text)
		}
		_ = output.Close()
	})
	cmd := exec.Command("sh", "-c", "exec "+line)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = w.Dir, output, output, &syscall.SysProcAttr{Setsid: true}
	cmd.Env = append(w.Environ(), "PATH="+w.Path("node_modules", ".bin")+":"+installed("tofu/bin")+":"+os.Getenv("PATH"),
		"CHECKPOINT_DISABLE=1", "npm_config_offline=true", "npm_config_update_notifier=false")
	return cmd
}

func (w world) start(cmd *exec.Cmd) *h.Process {
	w.t.Helper()
	w.check(cmd.Start())
	go func() { _ = cmd.Wait() }()
	return w.Track(cmd.Process.Pid, cmd.Args[2])
}

func (w world) await(file string) {
	w.t.Helper()
	w.Eventually("the file "+file, func() bool {
		_, err := os.Stat(w.Path(file))
		return err == nil
	})
}

// below returns the deepest of the descendants whose command line holds the text.
func (w world) below(top *h.Process, text string) (found *h.Process) {
	w.t.Helper()
	w.Eventually(fmt.Sprintf("%q below %v", text, top), func() bool {
		for _, p := range top.Descendants() {
			if line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.PID)); strings.Contains(string(line), text) {
				found = p
			}
		}
		return found != nil
	})
	return found
}

// abandon starts a command on pipes, waits until its output holds the text, and kills the process that started it.
// It returns the command's tree: adopted, and with every stream lost.
func (w world) abandon(line, text string) []*h.Process {
	w.t.Helper()
	w.write("abandon.js", `
		const child = require("child_process").spawn("sh", ["-c", "exec " + process.env.LINE]);
		let seen = "";
		for (const stream of [child.stdout, child.stderr]) stream.on("data", (data) => {
			process.stdout.write(data);
			if ((seen += data).includes(process.env.TEXT)) require("fs").writeFileSync("abandoned", "");
		});`)
	cmd := w.command("node abandon.js")
	cmd.Env = append(cmd.Env, "LINE="+line, "TEXT="+text)
	owner := w.start(cmd)
	w.await("abandoned")
	w.check(os.Remove(w.Path("abandoned")))
	tree := owner.Descendants()
	owner.Kill()
	return tree
}

// story is what every pack must get right.
type story struct {
	pack, rule string
	subject    *h.Process   // what the rule matches
	crash      func()       // kills its owner
	alsoEnded  []*h.Process // its wrappers and children
	spared     []*h.Process // the look-alikes
	movesTo    string       // where the subject works, if it leaves the project
}

func (w world) expectVerdict(p *h.Process, rule, verdict string) (entry report.Process) {
	w.t.Helper()
	defer func() {
		if w.t.Failed() {
			w.t.Log(w.Run("explain", p.Arg()))
		}
	}()
	w.Eventually(fmt.Sprintf("%v to be %s under %s", p, verdict, rule), func() bool {
		entry = p.In(w.Scan())
		return !p.Alive() || (entry.Verdict == verdict && entry.Rule == rule)
	})
	if !p.Alive() {
		w.t.Fatalf("%v ended by itself", p)
	}
	return entry
}

func (w world) expectUntouched(processes ...*h.Process) {
	w.t.Helper()
	for _, p := range processes {
		p.AssertUntouched()
	}
}

func (w world) tell(s story) {
	w.t.Helper()
	armed := fmt.Sprintf("packs: {%s: terminate}", s.pack)
	only := fmt.Sprintf("only: [{path: %q}, {path: %q}]", w.Dir, cmp.Or(s.movesTo, w.Dir))
	w.Configure(only, armed)
	w.expectVerdict(s.subject, s.rule, "live")
	w.Expect(0, "reap", "--now")
	w.expectUntouched(slices.Concat(s.spared, []*h.Process{s.subject})...)

	s.crash()
	w.Configure(only)
	if entry := w.expectVerdict(s.subject, s.rule, "orphaned"); entry.Action != "report" || entry.Pack != s.pack {
		w.t.Errorf("by default it is %+v", entry)
	}
	w.Run("reap", "--now")
	w.expectUntouched(s.subject)

	w.Configure(only, armed)
	d := w.StartDaemon()
	for _, p := range append(s.alsoEnded, s.subject) {
		p.WaitGone()
	}
	d.WaitScans(6) // two graces
	w.expectUntouched(s.spared...)
	if !slices.ContainsFunc(w.History(), func(a report.Action) bool { return a.PID == s.subject.PID && a.Rule == s.rule }) {
		w.t.Errorf("the history lacks %v: %+v", s.subject, w.History())
	}
}
