package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	kardianos "github.com/kardianos/service"
)

// launchctlNoService is launchctl's exit status for a job that is not loaded in a domain that exists.
const launchctlNoService = 113

// launchd has the library write and remove the plist. For the rest the library uses `launchctl load` and `list`,
// which guess the domain and exit 0 on failure, so this names the domain itself.
type launchd struct {
	scope     Scope
	domain    string
	path, log string
	launchctl string
	library   library
}

func newLaunchd(scope Scope) (*launchd, error) {
	l := &launchd{
		scope: scope, domain: "system", path: "/Library/LaunchDaemons/" + launchdLabel + ".plist", log: "/var/log/reaperd.log",
		launchctl: "/bin/launchctl", library: newLibrary(launchdLabel, scope),
	}
	if scope == User {
		home, err := os.UserHomeDir()
		if me, lookupErr := user.Current(); lookupErr == nil { // the library and launchd prefer the account to $HOME
			home, err = me.HomeDir, nil
		}
		if err != nil {
			return nil, err
		}
		l.domain = "gui/" + strconv.Itoa(os.Getuid())
		l.path = filepath.Join(home, "Library/LaunchAgents", launchdLabel+".plist")
		l.log = filepath.Join(home, "Library/Logs/reaperd.log")
	}
	return l, nil
}

func (*launchd) render(d definition) string  { return renderPlist(d) }
func (*launchd) configIn(text string) string { return configInPlist(text) }
func (l *launchd) file() string              { return l.path }
func (l *launchd) logFile() string           { return l.log }
func (l *launchd) target() string            { return l.domain + "/" + launchdLabel }

// job returns the top-level properties of the job, or nil if it is not loaded.
func (l *launchd) job(ctx context.Context) (map[string]string, error) {
	text, err := output(ctx, l.launchctl, "print", l.target())
	var exit *exec.ExitError
	switch {
	case err == nil:
		return properties(text, "\t"), nil
	case errors.As(err, &exit) && exit.ExitCode() == launchctlNoService:
		return nil, nil
	case l.scope == User:
		return nil, fmt.Errorf("%w\nA user's service needs a login at the Mac's screen. On a Mac without one, use `%s`",
			err, System.command("install"))
	}
	return nil, err
}

func (l *launchd) state(ctx context.Context) (State, error) {
	job, err := l.job(ctx)
	if err != nil {
		return State{}, err
	}
	if job == nil && !exists(l.path) {
		return State{Phase: NotInstalled}, nil
	}
	overrides, err := output(ctx, l.launchctl, "print-disabled", l.domain)
	if err != nil {
		return State{}, err
	}
	state := jobState(job)
	state.File = l.path
	state.Enabled = !strings.Contains(overrides, `"`+launchdLabel+`" => disabled`) &&
		!strings.Contains(overrides, `"`+launchdLabel+`" => true`) // before macOS 13
	return state, nil
}

func jobState(job map[string]string) State {
	pid, _ := strconv.Atoi(job["pid"]) // absent when nothing runs
	exit, signal := job["last exit code"], job["last terminating signal"]
	switch {
	case job == nil:
		return State{Phase: Stopped}
	case pid > 0:
		return State{Phase: Running, PID: pid}
	case signal != "":
		return State{Phase: Failed, Detail: signal}
	case exit == "0":
		return State{Phase: Failed, Detail: "it was told to stop, or its configuration is wrong"}
	case exit != "" && exit != "(never exited)":
		return State{Phase: Failed, Detail: "exit " + exit}
	}
	return State{Phase: Starting}
}

func (l *launchd) add(text string) error {
	return l.library(text, kardianos.Service.Install)
}

func (l *launchd) remove(context.Context) error {
	return l.library("", kardianos.Service.Uninstall)
}

func (l *launchd) enable(ctx context.Context, on bool) error {
	verb := "disable"
	if on {
		verb = "enable"
	}
	_, err := output(ctx, l.launchctl, verb, l.target())
	return err
}

// restart loads the job afresh, since `kickstart -k` would keep the old plist.
func (l *launchd) restart(ctx context.Context) error {
	if err := l.stop(ctx); err != nil {
		return err
	}
	_, err := output(ctx, l.launchctl, "bootstrap", l.domain, l.path)
	return err
}

func (l *launchd) stop(ctx context.Context) error {
	if job, err := l.job(ctx); err != nil || job == nil {
		return err
	}
	// bootout can return, even with an error, while the job is still going. A bootstrap would fail until it has gone.
	_, bootoutErr := output(ctx, l.launchctl, "bootout", l.target())
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("launchd still has the job loaded"))
	defer cancel()
	if err := waitFor(ctx, func() (bool, error) { job, err := l.job(ctx); return job == nil, err }); err != nil {
		return errors.Join(bootoutErr, err)
	}
	return nil
}

func (l *launchd) logCommand() string {
	if l.scope == User {
		return "tail -F ~/Library/Logs/reaperd.log"
	}
	return "sudo tail -F " + l.log
}

// logSince gives the end of the log if it was written to since the start. Like the journal's, it only adds to an error.
func (l *launchd) logSince(_ context.Context, start time.Time) string {
	const tailBytes = 4096
	info, err := os.Stat(l.log)
	if err != nil || info.ModTime().Before(start.Add(-time.Second)) { // file times can be coarser than the clock
		return ""
	}
	file, err := os.Open(l.log)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	text, _ := io.ReadAll(io.NewSectionReader(file, max(0, info.Size()-tailBytes), tailBytes))
	all := strings.Split(strings.TrimSpace(string(text)), "\n")
	return lines(all[max(0, len(all)-logLines):]...)
}

func (*launchd) caveat() string { return "" }
