package service

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/reaperd/reaperd/internal/config"
)

// Install sets up the running binary as the service, or upgrades the service to it, and waits until it is healthy.
// On failure it puts back what was there before. It returns what the user should be told.
func (s *Service) Install(ctx context.Context, configFlag string) ([]string, error) {
	executable, err := runningBinary()
	if err != nil {
		return nil, err
	}
	p, err := s.newPlan(executable, configFlag)
	if err != nil {
		return nil, err
	}
	if err := p.check(); err != nil {
		return nil, err
	}
	return s.install(ctx, p)
}

func (s *Service) install(ctx context.Context, p plan) ([]string, error) {
	before, err := s.Status(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.checkNoRival(ctx, p.stateDir, before.PID); err != nil {
		return nil, err
	}
	change := &installation{Service: s, plan: p, before: before}
	if err := change.apply(ctx); err != nil {
		// Also after Ctrl-C.
		return nil, change.rollBack(context.WithoutCancel(ctx), err)
	}

	notes := []string{fmt.Sprintf("Installed the %s's service.", s.scope)}
	if before.Phase != NotInstalled {
		notes[0] = fmt.Sprintf("Upgraded and restarted the %s's service.", s.scope)
	}
	if before.Config.Path != "" && before.Config.Path != p.loaded.Path {
		notes = append(notes, fmt.Sprintf("It no longer uses %s: name that file with --config to keep it.", before.Config.Path))
	}
	if s.scope == System {
		notes = append(notes, "It reads no user's configuration. A user opts a run out with REAPERD_PROTECT=1.")
	}
	if caveat := s.manager.caveat(); caveat != "" {
		notes = append(notes, caveat)
	}
	return notes, nil
}

// installation is one run of install, with the way back.
type installation struct {
	*Service
	plan   plan
	before Status
	undo   []func(context.Context) error // in the order of the steps
	// launched is set once the old daemon, if any, may have been stopped.
	launched bool
}

func (in *installation) apply(ctx context.Context) error {
	if err := in.writeDefinition(); err != nil {
		return err
	}
	if in.plan.seedConfig {
		if err := in.create(in.plan.config, config.Example, publicFile); err != nil {
			return err
		}
	}
	if log := in.plan.logFile; log != "" && !exists(log) {
		// launchd would create it readable by all.
		if err := in.create(log, "", privateFile); err != nil {
			return err
		}
	}
	if in.plan.writable != "" {
		// The daemon sees the rest of the file system read-only, so it cannot make the folder.
		if err := os.MkdirAll(in.plan.writable, privateFolder); err != nil {
			return err
		}
	}
	if err := in.manager.enable(ctx, true); err != nil {
		return err
	}
	in.launched = true
	return in.launch(ctx, in.plan.stateDir)
}

func (in *installation) writeDefinition() error {
	path, text := in.manager.file(), in.manager.render(in.plan.definition)
	restoreEnabled := func(ctx context.Context) error { return in.manager.enable(ctx, in.before.Enabled) }

	if in.packaged(in.before.State) {
		// A file of our own would hide the package's, and all its upgrades.
		if !in.matchesPackage() {
			return fmt.Errorf("%s already provides this service, with another binary or other settings\n"+
				"Change them with `systemctl --%s edit %s` and use `%s`, or remove the package that owns the file",
				in.before.File, in.scope, unitName, in.scope.command("restart"))
		}
		in.undo = append(in.undo, restoreEnabled)
		return nil
	}

	old, err := os.ReadFile(path)
	if err == nil {
		in.undo = append(in.undo, restoreEnabled, func(context.Context) error { return replaceFile(path, string(old), publicFile) })
		return replaceFile(path, text, publicFile)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	in.undo = append(in.undo, in.removeDefinition)
	if err := in.manager.add(text); err != nil {
		return fmt.Errorf("installing %s: %w", path, err)
	}
	return os.Chmod(path, publicFile) // the library follows the umask, and launchd rejects a plist that a group can write
}

// matchesPackage looks past a link such as /bin to /usr/bin, and leaves another state folder to a drop-in.
func (in *installation) matchesPackage() bool {
	d := in.plan.definition
	d.executable, d.writable = config.ResolveDir(d.executable), ""
	packaged, err := os.ReadFile(in.before.File)
	return err == nil && string(packaged) == in.manager.render(d)
}

// create writes a new file, and its folder if need be.
func (in *installation) create(path, text string, mode fs.FileMode) error {
	if folder := filepath.Dir(path); !exists(folder) {
		if err := os.Mkdir(folder, publicFolder); err != nil {
			return err
		}
		in.undo = append(in.undo, func(context.Context) error { return os.Remove(folder) })
		if err := os.Chmod(folder, publicFolder); err != nil { // whatever the umask: users' commands look in /etc/reaperd
			return err
		}
	}
	if err := replaceFile(path, text, mode); err != nil {
		return err
	}
	in.undo = append(in.undo, func(context.Context) error { return os.Remove(path) })
	return nil
}

// rollBack undoes every step and returns the cause, with how that went.
func (in *installation) rollBack(ctx context.Context, cause error) error {
	if len(in.undo) == 0 {
		return cause
	}
	var failures error
	if in.launched {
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
		return fmt.Errorf("%w\nGoing back to what was there before failed too: %w", cause, failures)
	case in.before.Phase == NotInstalled:
		return fmt.Errorf("%w\nNothing was installed", cause)
	}
	return fmt.Errorf("%w\nThe service is back as it was", cause)
}

// packaged tells whether the file in force is one that install did not write.
func (s *Service) packaged(current State) bool {
	return current.File != "" && exists(current.File) && !exists(s.manager.file())
}

// removeDefinition removes the file even where the manager fails to do its part.
func (s *Service) removeDefinition(ctx context.Context) error {
	path := s.manager.file()
	if !exists(path) {
		return nil
	}
	err := s.manager.remove(ctx)
	if err != nil && exists(path) {
		err = errors.Join(err, os.Remove(path))
	}
	return err
}

// Uninstall stops the service and removes it. The configuration, the history and the log stay.
func (s *Service) Uninstall(ctx context.Context) ([]string, error) {
	before, err := s.Status(ctx)
	if err != nil {
		return nil, err
	}
	if before.Phase == NotInstalled && !exists(s.manager.file()) {
		return []string{fmt.Sprintf("The %s's service is not installed.", s.scope)}, nil
	}
	if err := s.manager.stop(ctx); err != nil {
		return nil, err
	}
	note := fmt.Sprintf("Stopped and removed the %s's service.", s.scope)
	if s.packaged(before.State) {
		note = fmt.Sprintf("Stopped and disabled the %s's service. %s stays until its package is removed.", s.scope, before.File)
		err = s.manager.enable(ctx, false)
	} else {
		err = s.removeDefinition(ctx)
	}
	if err != nil || before.StateDir == "" {
		return []string{note}, err
	}
	return []string{note, "The history stays in " + before.StateDir + "."}, nil
}
