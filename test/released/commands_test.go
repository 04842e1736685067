package released

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

var (
	subcommand = regexp.MustCompile(`(?m)^([a-z]+)\t`)
	flagInHelp = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)( \S)?`)
)

// commands lists a command, its flags and all below it.
func commands(w *h.World, path string) []string {
	run := func(before, after string) string {
		return w.Expect(0, append(strings.Fields(before+path), after)...).Stdout
	}
	help := run("", "--help")
	if !strings.Contains(help, "  reaperd"+path) {
		return nil // a suggested argument
	}
	lines := []string{"reaperd" + path}
	for _, flag := range flagInHelp.FindAllStringSubmatch(help, -1) {
		for _, name := range strings.Fields(flag[1] + " " + flag[2]) {
			lines = append(lines, fmt.Sprintf("reaperd%s %s takes a value: %v", path, name, flag[3] != ""))
		}
	}
	for _, below := range subcommand.FindAllStringSubmatch(run("__complete", ""), -1) {
		if below[1] != "help" {
			lines = append(lines, commands(w, path+" "+below[1])...)
		}
	}
	return lines
}

func TestCommandsAndFlags(t *testing.T) {
	w := h.New(t)
	includes(t, "commands", append(commands(w, ""), commands(w, " service run")...)) // hidden, and named by installed plists
}

func TestExitCodes(t *testing.T) {
	w := h.New(t)
	must(t, os.WriteFile(w.Home+"/bad.yaml", []byte("intervall: 1s"), 0o600))
	bystander := w.Start(h.Spec{Argv: []string{"editor"}})
	var lines []string
	try := func(scene string, commands ...string) {
		for _, command := range commands {
			result := w.Run(strings.Fields(strings.ReplaceAll(command, "PID", bystander.Arg()))...)
			lines = append(lines, fmt.Sprintf("%s: reaperd %s: %d", scene, command, result.Code))
		}
	}
	try("at rest", "version", "scan", "history", "reap", "status", "config check", "config show", "service print",
		"explain PID", "explain 4194000", "interrupt PID --yes")
	try("a mistake", "frobnicate", "scan --frobnicate", "scan extra", "explain", "explain 1 2", "interrupt", "history --since soon",
		"run --grace soon", "config frobnicate", "service print --manager upstart", "service status --user --system")
	try("a bad file", "scan --config bad.yaml", "reap --config bad.yaml", "run --config bad.yaml", "config check --config bad.yaml",
		"service run --config bad.yaml", "config check --config missing.yaml")
	try("at rest", "recover", "recover shop/dev", "exec -- true", "exec -- false", "exec -- no-such-program", "exec -- ./bad.yaml",
		"exec --timeout 100ms -- sleep 1")
	try("a mistake", "recover one two", "exec", "exec --timeout soon -- true")
	try("a bad file", "recover --config bad.yaml", "exec --config bad.yaml -- true")
	w.StartOrphan(h.Spec{})
	try("an orphan", "scan", "scan --check", "reap --dry-run")
	w.StartDaemon("--dry-run")
	try("a daemon", "status", "run")
	includes(t, "exit-codes", lines)
}
