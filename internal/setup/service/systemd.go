package service

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/unit"
)

const (
	unitName = "reaperd"
	unitFile = unitName + ".service"
)

var (
	//go:embed unit/common.tmpl
	commonUnit string
	//go:embed unit/system.tmpl
	systemUnit string
	//go:embed unit/user.tmpl
	userUnit string
)

type systemd struct{ scope Scope }

func (s *Service) useSystemd() error {
	s.manager = systemd{scope: s.scope}
	s.library = newLibrary(unitName, s.scope)
	s.file = "/etc/systemd/system/" + unitFile
	s.logCommand = "sudo journalctl -u " + unitName
	if s.scope == System {
		return nil
	}
	me, err := user.Current()
	if err != nil || !exists("/var/lib/systemd/linger/"+me.Username) {
		s.caveats = []string{"It runs while you are logged in. `loginctl enable-linger` keeps it running after you log out."}
	}
	home, err := os.UserHomeDir() // where the library writes, whatever $XDG_CONFIG_HOME says
	s.file = filepath.Join(home, ".config/systemd/user", unitFile)
	s.logCommand = "journalctl --user-unit " + unitName
	return err
}

func (systemd) render(d definition) (string, error) {
	rest := userUnit
	environment := ""
	writable := ""
	if d.System {
		rest = systemUnit
	}
	for _, name := range slices.Sorted(maps.Keys(d.Env)) {
		environment += "Environment=" + unitWord(name+"="+d.Env[name]) + "\n"
	}
	if d.Writable != "" {
		writable = "ReadWritePaths=" + unitWord(d.Writable) + "\n"
	}
	return strings.NewReplacer(
		"{run}", d.execLine("run"), "{check}", d.execLine("config", "check"), "{environment}\n", environment, "{writable}\n", writable,
	).Replace(commonUnit + "\n" + rest), nil
}

// execLine quotes a reaperd command for the unit. systemd expands $ in the arguments but not in the program's path.
func (d definition) execLine(args ...string) string {
	words := d.commandLine(args...)
	if strings.ContainsAny(words[0], `"'\$`) {
		// systemd refuses a quote or backslash in the program's path however it is quoted, and would expand a $ in argv[0].
		words = append([]string{"/bin/sh", "-c", `exec "$0" "$@"`}, words...)
	}
	for i, word := range words {
		words[i] = unitWord(strings.ReplaceAll(word, "$", "$$"))
	}
	return strings.Join(words, " ")
}

func unitWord(word string) string {
	if strings.Trim(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-=") == "" {
		return word
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, `%`, `%%`).Replace(word) + `"`
}

func (systemd) commandIn(file []byte) (words []string, err error) {
	options, err := unit.DeserializeOptions(bytes.NewReader(file))
	for _, option := range options {
		for rest := option.Value; option.Name == "ExecStart" && rest != ""; rest = strings.TrimSpace(rest) {
			word, after, _ := strings.Cut(rest, " ")
			if quoted, err := strconv.QuotedPrefix(rest); err == nil { // a unit escapes as Go does
				word, _ = strconv.Unquote(quoted)
				after = rest[len(quoted):]
			}
			words = append(words, strings.NewReplacer("%%", "%", "$$", "$").Replace(word))
			rest = after
		}
	}
	return words, err
}

func (s systemd) systemctl(ctx context.Context, args ...string) (string, error) {
	return output(ctx, "systemctl", append([]string{"--" + string(s.scope)}, args...)...)
}

// ErrNoSystemd means that this machine has no service manager that reaperd can use, as in most containers.
var ErrNoSystemd = errors.New("systemd is not running here, so reaperd cannot run as a service")

// state asks systemctl. The Status of kardianos/service is not used, because it reports a crash loop as running, and a
// service that is reloading as not installed.
func (s systemd) state(ctx context.Context) (State, error) {
	// Without this, the library would fall back to another init system. The folder is the test of sd_booted(3).
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return State{}, fmt.Errorf("%w. Start `reaperd run` yourself, or from your own process supervisor", ErrNoSystemd)
	}
	text, err := s.systemctl(ctx, "show", unitFile,
		"--property=LoadState,ActiveState,SubState,Result,MainPID,ExecMainStatus,FragmentPath,UnitFileState")
	if err != nil {
		if s.scope == User {
			err = fmt.Errorf("%w\nYour systemd user manager cannot be reached, as happens under su and sudo. Log in directly, or run "+
				"`sudo loginctl enable-linger $USER` and set XDG_RUNTIME_DIR=/run/user/%d", err, os.Getuid())
		}
		return State{}, err
	}
	shown := properties(text)
	if shown["LoadState"] == "masked" {
		return State{}, fmt.Errorf("the service is masked in systemd, so it cannot start. To unmask it, run `systemctl --%s unmask %s`", s.scope, unitName)
	}
	return unitState(shown), nil
}

func unitState(shown map[string]string) State {
	state := State{Phase: Stopped, File: shown["FragmentPath"], Enabled: shown["UnitFileState"] == "enabled"}
	state.PID, _ = strconv.Atoi(shown["MainPID"]) // 0 when there is none
	active := shown["ActiveState"]
	switch {
	case active == "active" || active == "reloading":
		state.Phase = Running
	case shown["LoadState"] == "not-found":
		state.Phase = NotInstalled
	case active == "failed" || shown["SubState"] == "auto-restart":
		state.Phase = Failed
		state.Detail = shown["Result"]
		if state.Detail == "exit-code" || state.Detail == "success" {
			state.Detail = "exit " + shown["ExecMainStatus"]
		}
	case active == "activating":
		state.Phase = Starting
	}
	return state
}

func (s systemd) enable(ctx context.Context, on bool) error {
	if _, err := s.systemctl(ctx, "daemon-reload"); err != nil {
		return err
	}
	_, err := s.systemctl(ctx, enableVerb(on), unitFile)
	return err
}

func (s systemd) restart(ctx context.Context) error {
	_, err := s.systemctl(ctx, "restart", unitFile)
	return err
}

func (s systemd) stop(ctx context.Context) error {
	state, err := s.state(ctx)
	if err != nil || state.Phase == NotInstalled {
		return err
	}
	_, err = s.systemctl(ctx, "stop", unitFile)
	// A failed unit would stay listed after its file has gone. For a unit that has not failed this call may return an
	// error, which does not matter.
	_, _ = s.systemctl(ctx, "reset-failed", unitFile)
	return err
}

func (s systemd) logSince(ctx context.Context, start time.Time) string {
	flag := "--unit="
	if s.scope == User {
		flag = "--user-unit="
	}
	text, _ := output(ctx, "journalctl", flag+unitFile, "--quiet", "--no-pager", "--output=cat",
		"--lines="+strconv.Itoa(logLines), fmt.Sprintf("--since=@%d.%06d", start.Unix(), start.Nanosecond()/1000))
	return text
}
