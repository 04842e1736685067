package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// runWithConfigFile runs a command in this process.
func runWithConfigFile(file string, args ...string) (stdout, stderr string, err error) {
	var out, errOut strings.Builder
	root := newRootCommand()
	root.SetOut(&out)
	root.SetErr(&errOut)
	root.SetArgs(append(args, "--config", file))
	err = root.Execute()
	return out.String(), errOut.String(), err
}

func saveConfigFile(t *testing.T, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestConfigInitThenCheck(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config.yaml")
	if out, _, err := runWithConfigFile(file, "config", "init"); err != nil || out != "Wrote "+file+"\n" {
		t.Fatalf("init: %q, %v", out, err)
	}
	if out, _, err := runWithConfigFile(file, "config", "check"); err != nil || !strings.HasPrefix(out, file+" is valid.\nState folder: /") {
		t.Errorf("check: %q, %v", out, err)
	}
	if _, _, err := runWithConfigFile(file, "config", "init"); err == nil || !strings.Contains(err.Error(), "already exists") {
		t.Errorf("a second init: %v", err)
	}
}

func TestConfigShowPrintsAPolicyFile(t *testing.T) {
	show := func(text string) string {
		out, _, err := runWithConfigFile(saveConfigFile(t, text), "config", "show")
		if err != nil {
			t.Fatal(err)
		}
		_, belowSource, _ := strings.Cut(out, "\n")
		return belowSource
	}
	shown := show("grace: 36h")
	for _, want := range []string{"interval: 5s\n", "\ngrace: 1d12h\n", "- name: pulumi-provider\n"} {
		if !strings.Contains(shown, want) {
			t.Errorf("no %q in:\n%s", want, shown)
		}
	}
	if again := show(shown); again != shown {
		t.Errorf("shown again:\n%s", again)
	}
}

func TestWrongConfigIsAUsageError(t *testing.T) {
	file := saveConfigFile(t, "\ngrace: 30")
	for _, args := range [][]string{{"config", "check"}, {"config", "show"}, {"history"}} {
		out, _, err := runWithConfigFile(file, args...)
		if out != "" || !errors.As(err, &usageError{}) || !strings.HasPrefix(err.Error(), file+": line 2: grace: ") {
			t.Errorf("%v: %q, %v", args, out, err)
		}
	}
}

func TestConfigCheckWarnsOfARuleThatWouldEndAWorkingServer(t *testing.T) {
	const rule = "rules: [{name: mine, match: [{program: x}], action: terminate, proof: {pipes: closed"
	out, warnings, err := runWithConfigFile(saveConfigFile(t, rule+"}}]"), "config", "check")
	if err != nil || !strings.Contains(out, "is valid") || !strings.Contains(warnings, "listeners: none") {
		t.Errorf("without listeners: %q, %q, %v", out, warnings, err)
	}
	if _, warnings, err := runWithConfigFile(saveConfigFile(t, rule+", listeners: none}}]"), "config", "check"); err != nil || warnings != "" {
		t.Errorf("with listeners: %q, %v", warnings, err)
	}
}
