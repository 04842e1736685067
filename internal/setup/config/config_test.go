package config

import (
	"errors"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/policy"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// newHome gives the test an empty home, which is also its working directory.
func newHome(t *testing.T) string {
	t.Helper()
	home, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	t.Chdir(home)
	t.Setenv("HOME", home)
	for _, name := range []string{FileVariable, "XDG_CONFIG_HOME", "XDG_STATE_HOME"} {
		t.Setenv(name, "")
	}
	return home
}

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func TestOnlyTheSystemsFileCanNameAStateFolderThatDoesNotApply(t *testing.T) {
	isRoot := os.Geteuid() == 0
	for _, c := range []struct {
		file, dir string
		applies   bool
	}{
		{file: SystemFile, dir: "/usr", applies: isRoot},
		{file: SystemFile, dir: "/usr/not-made-yet/reaperd", applies: isRoot},
		{file: SystemFile, dir: filepath.Join(t.TempDir(), "not-made-yet"), applies: true},
		{file: "/home/ann/config.yaml", dir: "/usr", applies: true},
	} {
		loaded := Loaded{Path: c.file, Policy: policy.Default()}
		loaded.Policy.StateDir = c.dir
		if got := loaded.SetsStateDir(); got != c.applies {
			t.Errorf("state_dir %s in %s: it applies is %v", c.dir, c.file, got)
		}
	}
}

func TestLoadTakesTheFirstFile(t *testing.T) {
	home := newHome(t)
	expect := func(flag, name string, grace time.Duration) {
		t.Helper()
		loaded, err := Load(flag)
		must(t, err)
		if want := filepath.Join(home, name); loaded.Path != want || loaded.Source() != want || loaded.Policy.Grace != grace {
			t.Errorf("loaded %s with grace %v, want %s with %v", loaded.Path, loaded.Policy.Grace, want, grace)
		}
	}
	write(t, ".config/reaperd/config.yaml", "grace: 1s")
	write(t, "xdg/reaperd/config.yaml", "grace: 2s")
	expect("", ".config/reaperd/config.yaml", time.Second)
	t.Setenv("XDG_CONFIG_HOME", "xdg") // relative, so ignored
	expect("", ".config/reaperd/config.yaml", time.Second)
	t.Setenv("XDG_CONFIG_HOME", filepath.Join(home, "xdg"))
	expect("", "xdg/reaperd/config.yaml", 2*time.Second)
	t.Setenv(FileVariable, write(t, "variable.yaml", "grace: 3s"))
	expect("", "variable.yaml", 3*time.Second)
	expect(write(t, "flag.yaml", "grace: 4s"), "flag.yaml", 4*time.Second)
}

func TestLoadPassesOverAbsentFilesOnly(t *testing.T) {
	newHome(t)
	system := write(t, "system.yaml", "dry_run: true")
	for _, absent := range []string{"none.yaml", "no/folder/none.yaml", "system.yaml/none.yaml"} {
		if loaded, err := loadFirst(absent, system); err != nil || !loaded.Policy.DryRun {
			t.Errorf("after %s: %+v, %v", absent, loaded, err)
		}
		if loaded, err := loadFirst(absent); err != nil || loaded.Path != "" || !reflect.DeepEqual(loaded.Policy, policy.Default()) {
			t.Errorf("with only %s: %+v, %v", absent, loaded, err)
		}
	}

	must(t, os.Symlink("gone", "dangling"))
	must(t, os.Symlink("loop", "loop"))
	must(t, os.Mkdir("folder", 0o700))
	broken := map[string]string{
		write(t, "wrong.yaml", "\ngrace: 5"): "wrong.yaml: line 2: grace:",
		"dangling":                           "broken symbolic link",
		"dangling/reaperd/config.yaml":       "broken symbolic link",
		"loop":                               "symbolic links",
		"folder":                             "is a directory",
		"/dev/zero":                          "larger than 1 MiB",
		write(t, "large.yaml", strings.Repeat("\n", maxFileSize+1)): "larger than 1 MiB",
	}
	if os.Geteuid() != 0 {
		must(t, os.Chmod(write(t, "closed.yaml", ""), 0))
		must(t, os.Mkdir("closed", 0))
		broken["closed.yaml"], broken["closed/config.yaml"] = "permission denied", "permission denied"
	}
	for file, cause := range broken {
		_, err := loadFirst(file, system)
		expectError(t, err, file, cause)
	}
}

func TestLoadTakesAFileOfExactlyTheLimit(t *testing.T) {
	newHome(t)
	const last = "\ndry_run: true"
	loaded, err := Load(write(t, "full.yaml", strings.Repeat("#", maxFileSize-len(last))+last))
	if err != nil || !loaded.Policy.DryRun {
		t.Errorf("got %+v, %v", loaded, err)
	}
}

func TestMissingNamedFileIsAnError(t *testing.T) {
	newHome(t)
	write(t, ".config/reaperd/config.yaml", "")
	_, err := Load("flag.yaml")
	expectError(t, err, "flag.yaml", "no such file")
	t.Setenv(FileVariable, "variable.yaml")
	_, err = Load("")
	expectError(t, err, "variable.yaml", "no such file", FileVariable)
}

func TestWebConfigFileStartsAtTheConfigFile(t *testing.T) {
	home := newHome(t)
	for given, want := range map[string]string{"tls/web.yml": home + "/etc/tls/web.yml", "/web.yml": "/web.yml", "": ""} {
		loaded, err := Load(write(t, "etc/config.yaml", `web: {config_file: "`+given+`"}`))
		must(t, err)
		if loaded.Policy.WebConfigFile != want {
			t.Errorf("%q became %q, want %q", given, loaded.Policy.WebConfigFile, want)
		}
	}
}

func TestResolveDirGoesAsFarAsThePathExists(t *testing.T) {
	home := newHome(t)
	must(t, os.Mkdir("real", 0o700))
	must(t, os.Symlink("real", "link"))
	for given, want := range map[string]string{"/link": "/real", "/link/not/yet": "/real/not/yet", "/none": "/none"} {
		if got := ResolveDir(home + given); got != home+want {
			t.Errorf("%s became %s, want %s", given, got, home+want)
		}
	}
}

func TestStateDir(t *testing.T) {
	home := newHome(t)
	expect := func(find func() (string, error), want string) {
		t.Helper()
		if got, err := find(); err != nil || got != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
	usual, withXDG := home+"/.local/state/reaperd", "/xdg/reaperd"
	if runtime.GOOS == "darwin" {
		usual = home + "/Library/Application Support/reaperd"
		withXDG = usual
	}
	expect(UserStateDir, usual)
	loaded := Loaded{Policy: policy.Default()}
	if os.Geteuid() == 0 {
		usual = SystemStateDir
	}
	expect(loaded.StateDir, usual)
	t.Setenv("XDG_STATE_HOME", "/xdg")
	expect(UserStateDir, withXDG)
	loaded.Policy.StateDir = "/srv/state/"
	expect(loaded.StateDir, "/srv/state")
}

func TestUserFileWithoutHome(t *testing.T) {
	account, accountErr := user.Current()
	newHome(t)
	t.Setenv("HOME", "")
	file, err := UserFile()
	if os.Geteuid() == 0 || accountErr != nil {
		expectError(t, err, "$HOME")
	} else if want := filepath.Join(account.HomeDir, ".config/reaperd/config.yaml"); file != want {
		t.Errorf("got %s, %v; want %s", file, err, want)
	}
}

func TestSudoStopsForTheInvokersFile(t *testing.T) {
	home := newHome(t)
	must(t, checkInvoker("dev", "1000", home))
	file := write(t, filepath.Join(home, ".config/reaperd/config.yaml"), "")
	expectError(t, checkInvoker("dev", "1000", home), "--config "+file)
	must(t, checkInvoker("root", "0", home))
	must(t, checkInvoker("", "", home))
	expectError(t, checkInvoker("no-such-user", "2147480000", ""), "cannot find the home of no-such-user", "--config")

	t.Setenv("SUDO_USER", "dev")
	t.Setenv("SUDO_UID", "1000")
	t.Setenv("SUDO_HOME", home)
	if err := CheckSudo(""); (err != nil) != (os.Geteuid() == 0) {
		t.Errorf("as uid %d: %v", os.Geteuid(), err)
	}
	must(t, CheckSudo(file))
	t.Setenv(FileVariable, file)
	must(t, CheckSudo(""))
}

func TestHomeOfLooksUpTheNameAndThenTheUID(t *testing.T) {
	root, err := user.LookupId("0")
	must(t, err)
	if byName, byUID := homeOf("root", ""), homeOf("no-such-user", "0"); byName != root.HomeDir || byUID != root.HomeDir {
		t.Errorf("got %q and %q, want %q", byName, byUID, root.HomeDir)
	}
}

func TestInitNeverOverwrites(t *testing.T) {
	newHome(t)
	file, err := Init("new/folder/config.yaml")
	must(t, err)
	if text, err := os.ReadFile(file); err != nil || string(text) != Example {
		t.Errorf("wrote %q, %v", text, err)
	}

	write(t, file, "mine")
	must(t, os.Symlink("target", "link"))
	for _, taken := range []string{file, "link"} {
		if _, err := Init(taken); !errors.Is(err, fs.ErrExist) {
			t.Errorf("Init(%s): %v", taken, err)
		}
	}
	if text, err := os.ReadFile(file); err != nil || string(text) != "mine" || !isAbsent("target") {
		t.Errorf("the file now holds %q (%v), or the link was followed", text, err)
	}
}

func TestInitTargetIsWhatLoadReads(t *testing.T) {
	want := newHome(t) + "/.config/reaperd/config.yaml"
	if os.Geteuid() == 0 {
		want = SystemFile
	}
	if got, err := initTarget(""); err != nil || got != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	t.Setenv(FileVariable, "named.yaml")
	if got, err := initTarget(""); err != nil || got != "named.yaml" {
		t.Errorf("got %s, %v; want named.yaml", got, err)
	}
}
