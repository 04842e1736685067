package service

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/pkg/policy"
)

// definition is a service as install would set it up. The unit's template reads the exported fields.
type definition struct {
	System   bool
	Env      map[string]string // what it needs to find the same places as the user's shell
	Writable string            // a state folder outside the one that the system's unit provides

	executable string
	config     string // empty leaves the daemon to look in the usual places
	logFile    string // launchd only
	stateDir   string
	loaded     config.Loaded
}

// define works out the service's definition. If the configuration is wrong, it returns a ConfigError and a definition
// that can still be printed.
//
// The system's service is always given its file by name, so that it reads nobody's ~/.config and never falls back to
// the defaults. A user's service is given a file only if the user named one. Otherwise it searches as the user's own
// commands do, and so finds a file that is written later.
func (s *Service) define(executable, configFlag string) (d definition, err error) {
	d = definition{System: s.scope == System, Env: map[string]string{}, executable: executable, logFile: s.logFile}
	named := config.NamedFile(configFlag)
	if named != "" {
		d.config, err = filepath.Abs(named)
		if err != nil {
			return d, err
		}
	} else if d.System {
		d.config = config.SystemFile
	}
	for _, name := range []string{"XDG_CONFIG_HOME", "XDG_STATE_HOME"} {
		value := os.Getenv(name)
		if filepath.IsAbs(value) && !d.System {
			d.Env[name] = value
		}
	}
	if d.System && named == "" && !exists(d.config) { // install writes the example there
		d.loaded = config.Loaded{Policy: policy.Default(), Path: d.config}
	} else {
		d.loaded, err = config.Load(d.config)
		if err != nil {
			return d, ConfigError{error: err}
		}
	}
	d.stateDir, err = s.stateDir(d.loaded)
	if err != nil {
		return d, ConfigError{error: err}
	}
	if d.System && d.stateDir != config.SystemStateDir {
		d.Writable = d.stateDir
	}
	return d, nil
}

// Print returns the unit or plist for the running binary. It checks neither that binary nor the configuration, since
// the file may be meant for another machine.
func (s *Service) Print(configFlag string) (string, error) {
	executable, err := runningBinary()
	if err != nil {
		return "", err
	}
	d, err := s.define(executable, configFlag)
	if err != nil && !errors.As(err, &ConfigError{}) {
		return "", err
	}
	return s.render(d)
}

// render returns the text of the unit or plist. It refuses characters that neither format can hold.
func (s *Service) render(d definition) (string, error) {
	unwritable := func(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Noncharacter_Code_Point, r) }
	for _, text := range append(slices.Collect(maps.Values(d.Env)), d.executable, d.config, d.Writable, d.logFile) {
		if !utf8.ValidString(text) || strings.ContainsFunc(text, unwritable) {
			return "", fmt.Errorf("%q has a control character or invalid UTF-8, which a service file cannot hold: rename it", text)
		}
	}
	return s.manager.render(d)
}

// commandLine gives the words that run a reaperd command under the service's configuration.
func (d definition) commandLine(args ...string) []string {
	if d.config != "" {
		args = append(args, "--config", d.config)
	}
	return append([]string{d.executable}, args...)
}

// configIn finds the file that a command line names, or "".
func configIn(words []string) string {
	for i, word := range words {
		if file, joined := strings.CutPrefix(word, "--config="); joined {
			return file
		} else if i > 0 && words[i-1] == "--config" {
			return word
		}
	}
	return ""
}

// check refuses a service whose binary is temporary, and a system's service whose files a user other than root could
// change.
func (d definition) check() error {
	var err error
	if isTemporary(d.executable) {
		err = errors.New("it is a temporary file, such as `go run` makes, and will be deleted")
	} else if d.System {
		err = config.OnlyRootWrites(d.executable)
	}
	switch {
	case err != nil && d.System:
		return fmt.Errorf("the system's service cannot run %[1]s: %[2]w\nPut a built binary where only root can write, and install from there:\n"+
			"\tsudo install -d %[3]s\n\tsudo install -m 755 PATH/TO/reaperd PATH/TO/reaperd-remote %[3]s/\n\tsudo %[3]s/reaperd service install --system",
			d.executable, err, safeBinFolder())
	case err != nil:
		return fmt.Errorf("a service cannot run %s: %w\n"+
			"Install both programs with `go install ./cmd/...`, or copy them to ~/.local/bin, and run `service install` from there", d.executable, err)
	case !d.System:
		return nil
	}
	for _, file := range []string{d.config, d.loaded.Policy.WebConfigFile} {
		nearest := file
		for nearest != "" && !exists(nearest) {
			nearest = filepath.Dir(nearest)
		}
		err := config.OnlyRootWrites(nearest)
		if file != "" && err != nil {
			return fmt.Errorf("the system's service cannot use %s: %w\nAnyone who can change that file could make root end any process. "+
				"Keep it in %s, owned by root. Give the file mode 644, and the folder mode 755", file, err, filepath.Dir(config.SystemFile))
		}
	}
	return nil
}
