package doctor

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/setup/service"
)

// expect wants the worst of the findings at the level, a fix beside each that needs one, and the text in the output.
func expect(t *testing.T, findings Findings, level Level, text string) {
	t.Helper()
	var out strings.Builder
	if err := findings.Write(&out); err != nil {
		t.Fatal(err)
	}
	worst := OK
	for _, bad := range []Level{Warning, Fault} {
		if findings.Count(bad) > 0 {
			worst = bad
		}
	}
	lacksFix := slices.ContainsFunc(findings, func(f Finding) bool { return f.Level != OK && f.Fix == "" })
	if worst != level || lacksFix || !strings.Contains(out.String(), text) {
		t.Errorf("want %s with %q, and every fix:\n%s", level, text, &out)
	}
}

func TestExamineOnThisHost(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "config.yaml")
	only := func(yaml string, checks ...string) Findings {
		if err := os.WriteFile(file, []byte(yaml), 0o600); err != nil {
			t.Fatal(err)
		}
		return slices.DeleteFunc(Examine(t.Context(), file), func(f Finding) bool { return !slices.Contains(checks, f.Check) })
	}
	fresh := filepath.Join(dir, "new", "state")
	expect(t, only("state_dir: "+fresh, "host", "config", "self-test", "state"), OK, "finds its own process")
	if _, err := os.Stat(filepath.Dir(fresh)); err == nil {
		t.Error("doctor made the state folder")
	}
	if processCount := only("state_dir: "+fresh, "processes"); len(processCount) != 1 || processCount[0].Level == Fault {
		t.Errorf("got %+v", processCount)
	}
	expect(t, only("state_dir: "+file, "state"), Fault, "is not a folder")
	expect(t, only("intervall: 1s", "config"), Fault, "intervall")
}

func TestHostFindings(t *testing.T) {
	expect(t, Findings{judgeUser(0)}, OK, "every user's")
	expect(t, Findings{judgeUser(1000)}, OK, "only its own")
	expect(t, Findings{judgePrivileges(0, capKill)}, Warning, "without CAP_DAC_READ_SEARCH and CAP_SYS_PTRACE:")
	expect(t, judgeVisibility("hidepid=2", false, true), Warning, "hidepid=2")
	expect(t, judgeVisibility("hidepid=2", true, true), OK, "every process")
	expect(t, judgeVisibility("", true, false), Warning, "hostPID")
	expect(t, Findings{judgeSignalling("start time check", false)}, Warning, "reused")
	expect(t, Findings{judgeProcessCount(processCount{listed: 9, read: 8, missed: []int{77}})}, Fault, "pid 77")
	expect(t, Findings{judgeProcessCount(processCount{listed: 9, read: 8, unreadable: 1})}, Warning, "1 cannot be read")
	expect(t, Findings{judgeProcessCount(processCount{listed: 9, read: 8})}, OK, "read 8")
	expect(t, judgeConfig(config.Loaded{}, nil, config.SudoError{Problem: "ignored", Fix: "name one"}), Warning, "fix: name one")
	expect(t, judgeConfig(config.Loaded{}, errors.New("a\x1b[2Jb"), nil), Fault, `a\x1b[2Jb`)
}

func TestHidepidIsThatOfTheTopmostMount(t *testing.T) {
	mount := func(at, options string) string {
		return "23 28 0:22 / " + at + " rw,nosuid shared:13 - proc proc " + options + "\n"
	}
	for mountinfo, want := range map[string]string{
		mount("/proc", "rw"):                                                 "",
		mount("/proc", "rw,hidepid=off"):                                     "",
		mount("/proc", "rw,gid=9,hidepid=invisible"):                         "hidepid=invisible",
		mount("/proc", "rw,hidepid=2") + mount("/proc", "rw"):                "",
		mount("/proc", "rw,hidepid=1") + mount("/jail/proc", "rw") + "\nx\n": "hidepid=1",
	} {
		if got := hidepid(mountinfo); got != want {
			t.Errorf("got %q, want %q from %s", got, want, mountinfo)
		}
	}
}

func TestServiceFindings(t *testing.T) {
	for _, c := range []struct {
		change func(*service.Status)
		level  Level
		text   string
	}{
		{func(*service.Status) {}, OK, "pid 7 is healthy"},
		{func(s *service.Status) { s.Phase, s.Detail, s.Daemon = service.Failed, "exit 2", nil }, Fault, "failed (exit 2)"},
		{func(s *service.Status) { s.Phase, s.Daemon = service.Stopped, nil }, Fault, "sudo reaperd service start --system"},
		{func(s *service.Status) { s.Phase, s.Enabled, s.Daemon = service.Stopped, false, nil }, Warning, "does not start by itself"},
		{func(s *service.Status) { s.Phase, s.File = service.Stopped, "/L/io.github.reaperd.plist" }, Fault, "Login Items"},
		{func(s *service.Status) { s.Scope, s.File = service.User, "/L/homebrew.mxcl.reaperd.plist" }, OK, "from Homebrew, is running"},
		{func(s *service.Status) { s.File = "/L/homebrew.mxcl.reaperd.plist" }, Warning, "which a user can replace"},
		{func(s *service.Status) { s.ConfigErr = errors.New("line 3") }, Fault, "line 3"},
		{func(s *service.Status) { s.Daemon, s.DaemonErr = nil, fs.ErrPermission }, Fault, "does not answer"},
		{func(s *service.Status) { s.Daemon, s.DaemonErr = nil, os.ErrDeadlineExceeded }, Fault, "does not answer"},
		{func(s *service.Status) { s.Daemon.Healthy, s.Daemon.Problems = false, []string{"scans fail"} }, Fault, "scans fail"},
		{func(s *service.Status) { s.Daemon.Problems = []string{"the port is taken"} }, Warning, "the port is taken"},
		{func(s *service.Status) { s.Daemon.DryRun = true }, Warning, "dry run"},
		{func(s *service.Status) { s.Daemon.Version = "0.0.1" }, Warning, "version 0.0.1"},
	} {
		status := service.Status{
			Scope: service.System, State: service.State{Phase: service.Running, PID: 7, Enabled: true},
			Daemon: &report.Daemon{PID: 7, Healthy: true, Version: report.Version()},
		}
		c.change(&status)
		expect(t, judgeService(status), c.level, c.text)
	}
}
