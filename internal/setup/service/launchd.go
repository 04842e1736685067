package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"howett.net/plist"
)

const (
	launchdLabel  = "io.github.reaperd"
	homebrewLabel = "homebrew.mxcl.reaperd"
	// launchctlNoService is launchctl's exit status for a job that is not loaded in a domain that exists.
	launchctlNoService = 113
)

// launchd controls a job with launchctl, and names the domain in each command. kardianos/service is not used for that,
// because its `launchctl load` and `list` guess the domain and exit 0 on failure.
type launchd struct {
	scope                               Scope
	launchctl, domain, label, path, log string
}

func (s *Service) useLaunchd() error {
	l := launchd{scope: s.scope, launchctl: "/bin/launchctl", domain: "system", log: "/var/log/reaperd.log"}
	folder := "/Library/LaunchDaemons"
	if s.scope == User {
		home, err := os.UserHomeDir()
		if me, lookupErr := user.Current(); lookupErr == nil { // the library and launchd prefer the account to $HOME
			home = me.HomeDir
		} else if err != nil {
			return err
		}
		l.domain = "gui/" + strconv.Itoa(os.Getuid())
		l.log = filepath.Join(home, "Library/Logs/reaperd.log")
		folder = filepath.Join(home, "Library/LaunchAgents")
	}
	s.library = newLibrary(launchdLabel, s.scope)
	s.useJob(l, folder)
	return nil
}

// useJob takes reaperd's own job in the folder or, failing that, the one of `brew services`.
func (s *Service) useJob(l launchd, folder string) {
	s.file = filepath.Join(folder, launchdLabel+".plist")
	s.logFile = l.log
	l.label = launchdLabel
	l.path = s.file
	brewed := filepath.Join(folder, homebrewLabel+".plist")
	text, err := os.ReadFile(brewed)
	if err == nil && !exists(s.file) {
		job, _ := decodeJob(text) // Status reports a damaged one
		s.homebrew = true
		l.label = homebrewLabel
		l.path = brewed
		l.log = cmp.Or(job.StandardErrorPath, l.log)
	}
	s.manager = l
	s.logCommand = "tail -F '" + strings.ReplaceAll(l.log, "'", `'\''`) + "'"
	if s.scope == System {
		s.logCommand = "sudo " + s.logCommand
	}
}

// launchdJob has the keys of launchd.plist(5).
type launchdJob struct {
	Label                string
	ProgramArguments     []string
	EnvironmentVariables map[string]string `plist:",omitempty"`
	RunAtLoad            bool
	KeepAlive            struct{ SuccessfulExit bool }
	ThrottleInterval     int
	ProcessType          string
	Nice                 int `plist:",omitempty"`
	StandardErrorPath    string
	Umask                int
}

func (launchd) render(d definition) (string, error) {
	job := launchdJob{
		Label: launchdLabel, EnvironmentVariables: d.Env, RunAtLoad: true, ThrottleInterval: 10,
		// KeepAlive restarts the job after any exit code but 0. So "service run" exits 0 for a bad configuration, which
		// no restart would cure.
		ProgramArguments: d.commandLine("service", "run", "--log-file", d.logFile),
		// launchd throttles every other type, and reaperd must keep up with processes that spin.
		ProcessType:       "Interactive",
		StandardErrorPath: d.logFile, // launchd rotates nothing, so start-up errors go to the file that reaperd rotates
		Umask:             0o077,     // the log and the history name projects, stacks and folders
	}
	if d.System {
		job.Nice = -10
	}
	text, err := plist.MarshalIndent(job, plist.XMLFormat, "\t")
	return string(text) + "\n", err
}

// decodeJob reads only the keys whose type is the same in any job.
func decodeJob(file []byte) (job struct {
	ProgramArguments  []string
	StandardErrorPath string
}, err error) {
	_, err = plist.Unmarshal(file, &job)
	return job, err
}

func (launchd) commandIn(file []byte) ([]string, error) {
	job, err := decodeJob(file)
	return job.ProgramArguments, err
}

func (l launchd) target() string { return l.domain + "/" + l.label }

// job returns the properties of the job, or nil if it is not loaded. Those of the top level have one tab before them.
func (l launchd) job(ctx context.Context) (map[string]string, error) {
	text, err := output(ctx, l.launchctl, "print", l.target())
	var exit *exec.ExitError
	switch {
	case err == nil:
		return properties(text), nil
	case errors.As(err, &exit) && exit.ExitCode() == launchctlNoService:
		return nil, nil
	case l.scope == User:
		return nil, fmt.Errorf("%w\nA user's service runs only while that user is logged in at the Mac's screen. If nobody logs in there, use `%s`",
			err, System.command("install"))
	}
	return nil, err
}

func (l launchd) state(ctx context.Context) (State, error) {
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
	state.Enabled = !strings.Contains(overrides, `"`+l.label+`" => disabled`) &&
		!strings.Contains(overrides, `"`+l.label+`" => true`) // before macOS 13
	return state, nil
}

func jobState(job map[string]string) State {
	pid, _ := strconv.Atoi(job["\tpid"]) // absent when nothing runs
	exit := job["\tlast exit code"]
	signal := job["\tlast terminating signal"]
	switch {
	case job == nil:
		return State{Phase: Stopped}
	case pid > 0:
		return State{Phase: Running, PID: pid}
	case signal != "":
		return State{Phase: Failed, Detail: signal}
	case exit == "0":
		return State{Phase: Failed, Detail: "it was told to stop, or its config file has a mistake"}
	case exit != "" && exit != "(never exited)":
		return State{Phase: Failed, Detail: "exit " + exit}
	}
	return State{Phase: Starting}
}

func (l launchd) enable(ctx context.Context, on bool) error {
	_, err := output(ctx, l.launchctl, enableVerb(on), l.target())
	return err
}

// restart loads the job afresh, since `kickstart -k` would keep the old plist.
func (l launchd) restart(ctx context.Context) error {
	if err := l.stop(ctx); err != nil {
		return err
	}
	_, err := output(ctx, l.launchctl, "bootstrap", l.domain, l.path)
	return err
}

func (l launchd) stop(ctx context.Context) error {
	job, err := l.job(ctx)
	if err != nil || job == nil {
		return err
	}
	// bootout can return, even with an error, while the job is still going. A bootstrap would fail until it has gone.
	_, bootoutErr := output(ctx, l.launchctl, "bootout", l.target())
	ctx, cancel := context.WithTimeoutCause(ctx, waitLimit, errors.New("launchd still has the job loaded"))
	defer cancel()
	isUnloaded := func() (bool, error) {
		job, err := l.job(ctx)
		return job == nil, err
	}
	if err := waitFor(ctx, isUnloaded); err != nil {
		return errors.Join(bootoutErr, err)
	}
	return nil
}

func (l launchd) logSince(ctx context.Context, start time.Time) string {
	info, err := os.Stat(l.log)
	if err != nil || info.ModTime().Before(start.Add(-time.Second)) { // file times can be coarse
		return ""
	}
	text, _ := output(ctx, "/usr/bin/tail", "-n", strconv.Itoa(logLines), l.log)
	return text
}
