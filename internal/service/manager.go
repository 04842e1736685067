package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	kardianos "github.com/kardianos/service"
)

// Phase is what the service manager does with the service.
type Phase string

// The phases.
const (
	NotInstalled Phase = "not installed"
	Stopped      Phase = "stopped"
	Starting     Phase = "starting"
	Running      Phase = "running"
	Failed       Phase = "failed" // it ended by itself, and may be waiting for a restart
)

// State is the service manager's view of the service.
type State struct {
	Phase Phase
	PID   int
	// Detail says how a failed service ended.
	Detail string
	// File is the unit or plist in force.
	File string
	// Enabled means that it starts at boot or login.
	Enabled bool
}

// manager is systemd or launchd, for one scope.
type manager interface {
	render(d definition) string
	configIn(text string) string
	// file is where install writes. A State may name another, which then belongs to a package.
	file() string
	// logFile is "" where the manager keeps the log.
	logFile() string

	// state fails, with advice, when the manager cannot be reached.
	state(ctx context.Context) (State, error)
	// add writes the file, which must not exist. It may leave the file behind on failure.
	add(text string) error
	// remove undoes add. The service must be stopped.
	remove(ctx context.Context) error
	// enable takes note of a changed file, and sets whether the service starts at boot or login.
	enable(ctx context.Context, on bool) error
	// restart also starts a stopped service.
	restart(ctx context.Context) error
	// stop returns once the daemon is gone. A stopped service is no error.
	stop(ctx context.Context) error

	logCommand() string
	logSince(ctx context.Context, start time.Time) string
	// caveat says what else the user must know after an install, or "".
	caveat() string
}

// newLibraryService hands kardianos/service a finished file. Its own templates cannot quote a path, and its engine
// would read "{{" in one as an action, so the text travels as the value of a key that both of its back ends fill in.
func newLibraryService(name string, scope Scope, text string) (kardianos.Service, error) {
	const wholeFile = "{{WorkingDirectory}}"
	return kardianos.New(nil, &kardianos.Config{
		Name:             name,
		WorkingDirectory: text,
		Option: kardianos.KeyValue{
			"UserService":   scope == User,
			"SystemdScript": wholeFile,
			"LaunchdConfig": wholeFile,
		},
	})
}

// library applies one method of kardianos/service.
type library func(text string, method func(kardianos.Service) error) error

func newLibrary(name string, scope Scope) library {
	return func(text string, method func(kardianos.Service) error) error {
		service, err := newLibraryService(name, scope, text)
		if err != nil {
			return err
		}
		return method(service)
	}
}

// output runs a program of the service manager. Unlike the library, it keeps what the program says about a failure.
func output(ctx context.Context, program string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w: %s", filepath.Base(program), strings.Join(args, " "), err, strings.TrimSpace(stderr.String()))
	}
	return string(stdout), nil
}

// properties reads the lines "name=value" that begin with the indent and no more. The first of each name counts.
func properties(text, indent string) map[string]string {
	values := map[string]string{}
	for line := range strings.Lines(text) {
		line, indented := strings.CutPrefix(line, indent)
		name, value, found := strings.Cut(line, "=")
		name = strings.TrimRight(name, " ")
		if _, seen := values[name]; indented && found && !seen {
			values[name] = strings.TrimSpace(value)
		}
	}
	return values
}

// replaceFile never leaves half a file for the manager to read.
func replaceFile(path, text string, mode fs.FileMode) error {
	temporary, err := os.CreateTemp(filepath.Dir(path), ".reaperd-*")
	if err != nil {
		return err
	}
	_, err = io.WriteString(temporary, text)
	if err = errors.Join(err, temporary.Chmod(mode), temporary.Sync(), temporary.Close()); err == nil {
		err = os.Rename(temporary.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temporary.Name()))
	}
	return nil
}

// waitFor polls until done says so or fails, or the context ends.
func waitFor(ctx context.Context, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(100 * time.Millisecond):
		}
	}
}
