package service

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	kardianos "github.com/kardianos/service"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
)

// fixture is a user's service under the stand-in launchctl.
type fixture struct {
	*Service
	t                  *testing.T
	stand              standIn
	plist, log, config string
}

// plistWriter does the library's part, which exists only on macOS and would write to the real home there.
type plistWriter struct {
	kardianos.Service
	path, text string
}

func (w plistWriter) Install() error {
	return errors.Join(os.WriteFile(w.path, []byte(w.text), 0o600), os.Chmod(w.path, 0o664)) // as under umask 002
}
func (w plistWriter) Uninstall() error { return os.Remove(w.path) }

func newFixture(t *testing.T) fixture {
	dir := t.TempDir()
	f := fixture{
		t: t, stand: standIn(dir),
		plist: filepath.Join(dir, launchdLabel+".plist"), log: filepath.Join(dir, "Logs", "reaperd.log"), config: filepath.Join(dir, "R&D 100%.yaml"),
	}
	self, err := os.Executable()
	must(t, err)
	must(t, os.Symlink(self, filepath.Join(dir, "launchctl")))
	t.Setenv("GORACE", "atexit_sleep_ms=0") // or each run of the stand-in takes a second under -race
	f.configure("state_dir: /state\n")
	f.open()
	return f
}

func (f *fixture) open() {
	dir := filepath.Dir(f.plist)
	f.Service = &Service{scope: User, query: f.stand.query, library: func(text string, method func(kardianos.Service) error) error {
		return method(plistWriter{path: f.plist, text: text})
	}}
	f.useJob(launchd{scope: User, domain: "gui/501", log: f.log, launchctl: filepath.Join(dir, "launchctl")}, dir)
}

func (f fixture) configure(text string) { must(f.t, os.WriteFile(f.config, []byte(text), 0o600)) }

func (f fixture) installAs(ctx context.Context, fate string) error {
	p, err := f.define("/bin/"+fate, f.config)
	if err == nil {
		_, err = f.install(ctx, p)
	}
	return err
}

func (f fixture) expect(phase Phase) Status {
	f.t.Helper()
	status, err := f.Status(f.t.Context())
	must(f.t, err)
	if status.Phase != phase || status.Healthy() != (phase == Running) {
		f.t.Fatalf("want %s, got %+v", phase, status)
	}
	return status
}

func (f fixture) expectNothingLeft() {
	f.t.Helper()
	f.expect(NotInstalled)
	if exists(f.plist) || exists(filepath.Dir(f.log)) || f.stand.load().Disabled {
		f.t.Errorf("left behind: plist %v, logs %v, %+v", exists(f.plist), exists(filepath.Dir(f.log)), f.stand.load())
	}
}

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("want an error with %q, got %v", part, err)
		}
	}
}

func TestLifeCycleUnderLaunchd(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	expectError(t, f.Start(ctx, ""), "not installed", "reaperd service install")
	expectError(t, f.Stop(ctx), "not installed")

	f.stand.save(launchdWorld{Disabled: true})
	must(t, f.installAs(ctx, "v1"))
	first := f.expect(Running)
	if first.Config.Path != f.config || first.StateDir != "/state" || !first.Enabled {
		t.Errorf("got %+v", first)
	}
	if info, err := os.Stat(f.log); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the log is not private: %v, %v", info, err)
	}

	must(t, f.Start(ctx, ""))
	if f.expect(Running).PID != first.PID {
		t.Error("start replaced a running daemon")
	}
	must(t, f.Restart(ctx, ""))
	if f.expect(Running).PID == first.PID {
		t.Error("restart kept the daemon")
	}
	for range 2 {
		must(t, f.Stop(ctx))
		f.expect(Stopped)
	}
	must(t, f.Start(ctx, ""))

	must(t, f.installAs(ctx, "v2"))
	f.expect(Running)
	if world := f.stand.load(); world.fate() != "v2" {
		t.Errorf("after the upgrade launchd runs %s", world.fate())
	}

	for range 2 {
		_, err := f.Uninstall(ctx)
		must(t, err)
		f.expect(NotInstalled)
	}
}

func TestHomebrewsJobIsShownAndLeftToHomebrew(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	brewed := filepath.Join(filepath.Dir(f.plist), homebrewLabel+".plist")
	must(t, os.WriteFile(brewed, []byte(`<plist version="1.0"><dict><key>Label</key><string>`+homebrewLabel+`</string>
		<key>ProgramArguments</key><array><string>/opt/homebrew/opt/reaperd/bin/reaperd</string><string>run</string></array>
		<key>StandardErrorPath</key><string>/opt/homebrew/var/log/reaperd.log</string></dict></plist>`), 0o600))
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	f.stand.save(launchdWorld{Label: homebrewLabel})
	f.open()
	must(t, f.Start(ctx, ""))
	if status := f.expect(Running); status.File != brewed || status.Command("install") != "brew services restart reaperd" ||
		!strings.Contains(status.Logs, "/opt/homebrew/var/log") {
		t.Errorf("got %+v", status)
	}
	expectError(t, f.installAs(ctx, "v1"), "brew services")
	_, err := f.Uninstall(ctx)
	expectError(t, err, "brew services")
	f.expect(Running)
}

func TestFailedInstallLeavesNothing(t *testing.T) {
	f := newFixture(t)
	expectError(t, f.installAs(t.Context(), "crashing"), "exit 1", "reaperd: the cause", "Nothing was installed")
	f.expectNothingLeft()
}

func TestInterruptedInstallLeavesNothing(t *testing.T) {
	f := newFixture(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	answers := 0
	f.query = func(ctx context.Context, socket state.Socket) (*report.Status, error) {
		status, err := f.stand.query(ctx, socket)
		if err == nil {
			answers++
		}
		if answers == 2 {
			interrupt()
			return nil, ctx.Err()
		}
		return status, err
	}
	expectError(t, f.installAs(ctx, "sick"), "the self-test failed", "Nothing was installed")
	f.expectNothingLeft()
}

func TestFailedUpgradeRestoresTheService(t *testing.T) {
	for _, phase := range []Phase{Running, Stopped} {
		f := newFixture(t)
		must(t, f.installAs(t.Context(), "v1"))
		if phase == Stopped {
			must(t, f.Stop(t.Context()))
			f.stand.save(launchdWorld{Disabled: true})
		}
		before := read(t, f.plist)
		expectError(t, f.installAs(t.Context(), "crashing"), "service was restored")
		if status := f.expect(phase); read(t, f.plist) != before || status.Enabled != (phase == Running) {
			t.Errorf("got %+v with:\n%s", status, read(t, f.plist))
		}
	}
}

func TestBadConfigurationChangesNothing(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	must(t, f.installAs(ctx, "v1"))
	pid := f.expect(Running).PID
	expectError(t, f.Restart(ctx, f.plist), "the service reads its config from "+f.config)

	f.configure("intervall: 5s\n")
	for _, err := range []error{f.installAs(ctx, "v2"), f.Restart(ctx, "")} {
		if expectError(t, err, "intervall"); !errors.As(err, &ConfigError{}) {
			t.Errorf("%v is no ConfigError", err)
		}
	}
	if status := f.expect(Running); status.PID != pid || status.ConfigErr == nil {
		t.Errorf("got %+v", status)
	}
	if text, err := f.Print(f.config); err != nil || configOf(t, launchd{}, text) != f.config {
		t.Errorf("print gave %v:\n%s", err, text)
	}
	_, err := f.Uninstall(ctx)
	must(t, err)
	f.expect(NotInstalled)
}

func TestInstallRefusesBesideADaemonStartedByHand(t *testing.T) {
	f := newFixture(t)
	f.query = func(context.Context, state.Socket) (*report.Status, error) {
		return &report.Status{Daemon: &report.Daemon{PID: 4321, Healthy: true}}, nil
	}
	expectError(t, f.installAs(t.Context(), "v1"), "pid 4321", "/state")
	f.expectNothingLeft()
}

func TestInstallWithoutALoginSaysWhatToDo(t *testing.T) {
	f := newFixture(t)
	f.stand.save(launchdWorld{NoLogin: true})
	expectError(t, f.installAs(t.Context(), "v1"), "Could not find domain", "--system")
	f.stand.save(launchdWorld{})
	f.expectNothingLeft()
}

func TestOnlyANamedConfigIsFixedInAUsersService(t *testing.T) {
	f, home := newFixture(t), t.TempDir()
	found := filepath.Join(home, "reaperd", "config.yaml")
	must(t, os.Mkdir(filepath.Dir(found), 0o700))
	must(t, os.WriteFile(found, nil, 0o600))
	t.Setenv("XDG_CONFIG_HOME", home)
	for _, named := range []string{"", f.config} {
		t.Setenv("REAPERD_CONFIG", named)
		text, err := f.Print("")
		must(t, err)
		if configOf(t, launchd{}, text) != named || parsePlist(t, text).EnvironmentVariables["XDG_CONFIG_HOME"] != home {
			t.Errorf("with %q named:\n%s", named, text)
		}
	}
}

func TestTemporaryBinariesAreRefused(t *testing.T) {
	t.Setenv("TMPDIR", "/scratch/")
	for path, temporary := range map[string]bool{
		"/home/a/tmp/go-build123/b001/exe/reaperd":                   true,
		"/cache/ab/" + strings.Repeat("ab", 32) + "-d/reaperd":       true,
		"/private/var/folders/x/T/reaperd":                           true,
		"/tmp/reaperd":                                               true,
		"/scratch/reaperd":                                           true,
		"/tmpx/reaperd":                                              false,
		"/home/a/go/bin/reaperd":                                     false,
		"/home/a/go-builder/reaperd":                                 false,
		"/nix/store/" + strings.Repeat("a", 32) + "-reaperd/reaperd": false,
	} {
		err := definition{executable: path}.check()
		if temporary {
			expectError(t, err, "temporary", "go install")
		} else if err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}
