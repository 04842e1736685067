package service

import (
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"howett.net/plist"

	"github.com/reaperd/reaperd/internal/setup/config"
)

var update = flag.Bool("update", false, "rewrite the files under deploy/")

func TestDeployedFilesComeFromTheTemplates(t *testing.T) {
	const linux, mac = "/usr/bin/reaperd", "/usr/local/bin/reaperd"
	for name, want := range map[string]string{
		"systemd/system/reaperd.service": rendered(t, systemd{}, definition{System: true, executable: linux, config: config.SystemFile}),
		"systemd/user/reaperd.service":   rendered(t, systemd{}, definition{executable: linux}),
		"launchd/system/" + launchdLabel + ".plist": rendered(t, launchd{},
			definition{System: true, executable: mac, config: config.SystemFile, logFile: "/var/log/reaperd.log"}),
		"launchd/user/" + launchdLabel + ".plist": rendered(t, launchd{},
			definition{executable: mac, logFile: "/Users/USERNAME/Library/Logs/reaperd.log"}),
	} {
		path := filepath.Join("../../../deploy", name)
		if *update {
			must(t, os.MkdirAll(filepath.Dir(path), 0o755))
			must(t, os.WriteFile(path, []byte(want), 0o644))
		}
		if got := read(t, path); got != want {
			t.Errorf("deploy/%s is stale: run `go test ./internal/setup/service -update`", name)
		}
		if strings.HasSuffix(name, ".plist") && !parsePlist(t, want).RunAtLoad {
			t.Errorf("deploy/%s does not start at load", name)
		}
	}
}

type job struct {
	Label                string
	ProgramArguments     []string
	EnvironmentVariables map[string]string
	RunAtLoad            bool
	KeepAlive            map[string]bool
	StandardErrorPath    string
}

func parsePlist(t *testing.T, text string) job {
	t.Helper()
	var parsed job
	if format, err := plist.Unmarshal([]byte(text), &parsed); err != nil || format != plist.XMLFormat {
		t.Fatalf("format %d, %v:\n%s", format, err, text)
	}
	return parsed
}

func awkwardPaths() []string {
	pieces := []string{
		" ", "%", "%h", "$", "${HOME}", "&", "&amp;", `"`, "'", `\`, `\n`, "<", ">", ";", "#", "é", "a", "--", "{{", "}}",
		" --config ", "<string>--config</string>",
	}
	random := rand.New(rand.NewPCG(5, 5))
	var paths []string
	for _, piece := range pieces {
		paths = append(paths, "/a"+piece+"b")
	}
	for range 200 {
		path := "/"
		for range 1 + random.IntN(6) {
			path += pieces[random.IntN(len(pieces))]
		}
		paths = append(paths, path)
	}
	return paths
}

func TestPlistCarriesAnyPath(t *testing.T) {
	for _, path := range awkwardPaths() {
		for _, scope := range []Scope{User, System} {
			text := rendered(t, launchd{}, definition{
				System: scope == System, executable: path + "/reaperd", config: path, logFile: path + ".log", Env: map[string]string{"XDG_CONFIG_HOME": path},
			})
			got := parsePlist(t, text)
			want := []string{path + "/reaperd", "service", "run", "--log-file", path + ".log", "--config", path}
			if !slices.Equal(got.ProgramArguments, want) || got.StandardErrorPath != path+".log" ||
				got.EnvironmentVariables["XDG_CONFIG_HOME"] != path || configOf(t, launchd{}, text) != path {
				t.Fatalf("%q came back as %+v, with the config %q", path, got, configOf(t, launchd{}, text))
			}
		}
	}
}

func TestConfigIsReadBackFromAUnit(t *testing.T) {
	for _, path := range awkwardPaths() {
		for _, file := range []string{path, ""} {
			unit := rendered(t, systemd{}, definition{executable: path + "/reaperd", config: file})
			if got := configOf(t, systemd{}, unit); got != file {
				t.Fatalf("got %q, want %q from:\n%s", got, file, unit)
			}
		}
	}
}

// test/system has a real systemd run such lines.
func TestExecLine(t *testing.T) {
	for _, c := range []struct {
		words []string
		want  string
	}{
		{[]string{"/usr/bin/reaperd", "run"}, `/usr/bin/reaperd run`},
		{[]string{"/a b&c/100%/reaperd", `/$x"y\z`}, `"/a b&c/100%%/reaperd" "/$$x\"y\\z"`},
		{[]string{"/o'brien/reaperd", ";"}, `/bin/sh -c "exec \"$$0\" \"$$@\"" "/o'brien/reaperd" ";"`},
	} {
		if got := (definition{executable: c.words[0]}).execLine(c.words[1:]...); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestTextThatNoFileCanHoldIsRefused(t *testing.T) {
	for _, bad := range []string{"/a\nExecStartPre=/b", "/a\x1b", "/a\xff", "/a\uffff"} {
		for _, d := range []definition{{executable: bad}, {config: bad}, {Writable: bad}, {logFile: bad}, {Env: map[string]string{"A": bad}}} {
			if _, err := (&Service{manager: systemd{}}).render(d); err == nil {
				t.Errorf("%+v was accepted", d)
			}
		}
	}
}

func TestUnitState(t *testing.T) {
	for shown, want := range map[string]State{
		"LoadState=not-found ActiveState=inactive":                                   {Phase: NotInstalled},
		"LoadState=not-found ActiveState=active MainPID=7":                           {Phase: Running, PID: 7},
		"ActiveState=reloading MainPID=7 UnitFileState=enabled FragmentPath=/a=b":    {Phase: Running, PID: 7, Enabled: true, File: "/a=b"},
		"ActiveState=activating SubState=start MainPID=7":                            {Phase: Starting, PID: 7},
		"ActiveState=activating SubState=auto-restart Result=watchdog":               {Phase: Failed, Detail: "watchdog"},
		"ActiveState=failed SubState=failed Result=exit-code ExecMainStatus=2":       {Phase: Failed, Detail: "exit 2"},
		"LoadState=loaded ActiveState=inactive SubState=dead UnitFileState=disabled": {Phase: Stopped},
	} {
		if got := unitState(properties(strings.ReplaceAll(shown, " ", "\n"))); got != want {
			t.Errorf("%s: got %+v, want %+v", shown, got, want)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func rendered(t *testing.T, m manager, d definition) string {
	t.Helper()
	text, err := m.render(d)
	must(t, err)
	return text
}

func configOf(t *testing.T, m manager, text string) string {
	t.Helper()
	words, err := m.commandIn([]byte(text))
	must(t, err)
	return configIn(words)
}

// The files in testdata/v1 are never edited: an upgrade must find the configuration of the service that it replaces.
func TestReleasedServiceFilesAreRead(t *testing.T) {
	for file, m := range map[string]manager{unitFile: systemd{}, launchdLabel + ".plist": launchd{}} {
		if got := configOf(t, m, read(t, "testdata/v1/"+file)); got != config.SystemFile {
			t.Errorf("%s names %q", file, got)
		}
	}
}
