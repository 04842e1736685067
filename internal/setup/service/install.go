package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	kardianos "github.com/kardianos/service"

	"github.com/reaperd/reaperd/internal/setup/config"
)

const (
	publicFile   = 0o644
	publicFolder = 0o755

	privateFile   = 0o600
	privateFolder = 0o700
)

var errHomebrew = errors.New("this service was installed by Homebrew. Control it with `brew services`, or remove it first with `brew services stop reaperd`")

// Install sets up the running binary as the service, or upgrades the service to it, and waits until it is healthy.
// On failure it puts back what was there before. It returns what the user should be told.
func (s *Service) Install(ctx context.Context, configFlag string) ([]string, error) {
	executable, err := runningBinary()
	if err != nil {
		return nil, err
	}
	d, err := s.define(executable, configFlag)
	if err == nil {
		err = d.check()
	}
	if err != nil {
		return nil, err
	}
	return s.install(ctx, d)
}

func (s *Service) install(ctx context.Context, d definition) ([]string, error) {
	before, err := s.Status(ctx)
	if err == nil && s.homebrew {
		err = errHomebrew
	} else if err == nil {
		err = s.checkNoOtherDaemon(ctx, d.stateDir, before.PID)
	}
	if err != nil {
		return nil, err
	}
	change := &installation{Service: s, before: before}
	if err := change.apply(ctx, d); err != nil {
		return nil, change.rollBack(context.WithoutCancel(ctx), err) // also after Ctrl-C
	}
	notes := []string{fmt.Sprintf("Installed the %s's service.", s.scope)}
	if before.Phase != NotInstalled {
		notes[0] = fmt.Sprintf("Upgraded and restarted the %s's service.", s.scope)
	}
	if before.Config.Path != "" && before.Config.Path != d.loaded.Path {
		notes = append(notes, fmt.Sprintf("It no longer reads %s. To keep that file, install again with --config %[1]s.", before.Config.Path))
	}
	if d.System {
		notes = append(notes, "It does not read users' own config files. To keep it away from a deploy, set REAPERD_PROTECT=1 for that deploy.")
	}
	return append(notes, s.caveats...), nil
}

// installation is one attempt to install, with the steps that undo it.
type installation struct {
	*Service
	before   Status
	undo     []func(context.Context) error // in the order of the steps
	launched bool                          // the old daemon, if any, may have been stopped
}

func (in *installation) apply(ctx context.Context, d definition) error {
	if err := in.writeDefinition(d); err != nil {
		return err
	}
	if err := in.create(d.config, config.Example, publicFile); err != nil {
		return err
	}
	// The log is created here because launchd would make it readable by all.
	if err := in.create(d.logFile, "", privateFile); err != nil {
		return err
	}
	if d.Writable != "" { // the daemon sees the rest of the file system read-only, so it cannot make the folder
		if err := os.MkdirAll(d.Writable, privateFolder); err != nil {
			return err
		}
	}
	if err := in.manager.enable(ctx, true); err != nil {
		return err
	}
	in.launched = true
	return in.launch(ctx, d.stateDir)
}

func (in *installation) writeDefinition(d definition) error {
	packaged := in.packaged(in.before.State)
	// To compare with the package's unit, resolve links such as /bin to /usr/bin. A different state folder needs a
	// drop-in file.
	if packaged {
		d.executable = config.ResolveDir(d.executable)
		d.Writable = ""
	}
	text, err := in.render(d)
	if err != nil {
		return err
	}
	if !packaged && !exists(in.file) {
		in.undo = append(in.undo, in.removeDefinition)
		if err := in.library(text, kardianos.Service.Install); err != nil {
			return fmt.Errorf("installing %s: %w", in.file, err)
		}
		return os.Chmod(in.file, publicFile) // the library follows the umask, and launchd rejects a plist that a group can write
	}
	path := in.file
	if packaged {
		path = in.before.File
	}
	old, err := os.ReadFile(path)
	if err != nil {
		return err
	} else if packaged && string(old) != text { // a file of our own would hide the package's
		return fmt.Errorf("%s already provides this service, with another binary or other settings\n"+
			"To change them, run `systemctl --%s edit %s` and then `%s`, or remove the package that owns the file",
			path, in.scope, unitName, in.scope.command("restart"))
	}
	in.undo = append(in.undo, func(ctx context.Context) error { return in.manager.enable(ctx, in.before.Enabled) })
	if packaged {
		return nil
	}
	in.undo = append(in.undo, func(context.Context) error { return replaceFile(path, string(old), publicFile) })
	return replaceFile(path, text, publicFile)
}

// create writes a file, and its folder if need be. It does nothing if the path is empty or the file exists.
func (in *installation) create(path, text string, mode fs.FileMode) error {
	if path == "" || exists(path) {
		return nil
	}
	folder := filepath.Dir(path)
	if !exists(folder) {
		if err := os.Mkdir(folder, publicFolder); err != nil {
			return err
		}
		// Users' commands look in /etc/reaperd, so the umask must not close the folder to them.
		if err := os.Chmod(folder, publicFolder); err != nil {
			return err
		}
		in.undo = append(in.undo, func(context.Context) error { return os.Remove(folder) })
	}
	err := replaceFile(path, text, mode)
	if err == nil {
		in.undo = append(in.undo, func(context.Context) error { return os.Remove(path) })
	}
	return err
}

// rollBack undoes every step. It returns the cause of the failure, and adds whether the undoing worked.
func (in *installation) rollBack(ctx context.Context, cause error) (failures error) {
	if len(in.undo) == 0 {
		return cause
	} else if in.launched {
		failures = in.manager.stop(ctx)
	}
	for _, step := range slices.Backward(in.undo) {
		failures = errors.Join(failures, step(ctx))
	}
	if in.launched && in.before.Phase == Running && exists(in.before.File) {
		failures = errors.Join(failures, in.launch(ctx, in.before.StateDir))
	}
	switch {
	case failures != nil:
		return fmt.Errorf("%w\nreaperd could not restore the previous service either: %w", cause, failures)
	case in.before.Phase == NotInstalled:
		return fmt.Errorf("%w\nNothing was installed", cause)
	}
	return fmt.Errorf("%w\nThe previous service was restored", cause)
}

// Uninstall stops the service and removes it. The configuration, the history and the log stay.
func (s *Service) Uninstall(ctx context.Context) ([]string, error) {
	before, err := s.Status(ctx)
	switch {
	case err != nil:
		return nil, err
	case s.homebrew:
		return nil, errHomebrew
	case before.Phase == NotInstalled && !exists(s.file):
		return []string{fmt.Sprintf("The %s's service is not installed.", s.scope)}, nil
	}
	if err := s.manager.stop(ctx); err != nil {
		return nil, err
	}
	notes := []string{fmt.Sprintf("Stopped and removed the %s's service.", s.scope)}
	if before.StateDir != "" {
		notes = append(notes, "Its history is still in "+before.StateDir+".")
	}
	if s.packaged(before.State) {
		notes[0] = fmt.Sprintf("Stopped and disabled the %s's service. %s belongs to a package, and stays until you remove that package.", s.scope, before.File)
		return notes, s.manager.enable(ctx, false)
	}
	return notes, s.removeDefinition(ctx)
}

// packaged tells whether the file in force is one that install did not write.
func (s *Service) packaged(current State) bool {
	return current.File != "" && exists(current.File) && !exists(s.file)
}

// removeDefinition removes the file even where the manager fails to do its part.
func (s *Service) removeDefinition(context.Context) (err error) {
	if exists(s.file) {
		err = s.library("", kardianos.Service.Uninstall)
	}
	return errors.Join(err, os.RemoveAll(s.file))
}

// library applies a method of kardianos/service to a finished unit or plist.
type library func(text string, method func(kardianos.Service) error) error

// newLibrary makes kardianos/service write our finished text. It passes the text as the working directory, with a
// template that prints only that. The library's own templates cannot quote a path, and would read "{{" in one as an
// action.
func newLibrary(name string, scope Scope) library {
	const wholeFile = "{{WorkingDirectory}}"
	return func(text string, method func(kardianos.Service) error) error {
		options := kardianos.KeyValue{"UserService": scope == User, "SystemdScript": wholeFile, "LaunchdConfig": wholeFile}
		service, err := kardianos.New(nil, &kardianos.Config{Name: name, WorkingDirectory: text, Option: options})
		if err != nil {
			return err
		}
		return method(service)
	}
}

// replaceFile writes a file through a rename, so that the service manager never reads half of it.
func replaceFile(path, text string, mode fs.FileMode) error {
	temporary, err := os.CreateTemp(filepath.Dir(path), ".reaperd-*")
	if err != nil {
		return err
	}
	_, err = io.WriteString(temporary, text)
	if err == nil {
		err = temporary.Chmod(mode)
	}
	if err == nil {
		err = temporary.Sync()
	}
	err = errors.Join(err, temporary.Close())
	if err == nil {
		err = os.Rename(temporary.Name(), path)
	}
	return errors.Join(err, os.RemoveAll(temporary.Name()))
}
