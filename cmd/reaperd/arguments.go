package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/rules"
)

// exactlyOne is cobra.ExactArgs(1) with plainer errors. The argument what describes what is needed, as in "explain
// needs …".
func exactlyOne(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return fmt.Errorf("%s needs %s", cmd.Name(), what)
		case len(args) > 1:
			return fmt.Errorf("%s takes one argument, %s, and was given %d", cmd.Name(), what, len(args))
		}
		return nil
	}
}

func parsePID(text string) (int, error) {
	pid, err := strconv.ParseUint(text, 10, 31)
	if err != nil || pid == 0 {
		return 0, usageError{error: fmt.Errorf("%q is not a pid: it must be a whole number above zero", text)}
	}
	return int(pid), nil
}

// parseDurationFlag reads a flag's value as the policy's durations are read: 0, 30s, 1d12h.
func parseDurationFlag(flag, text string) (time.Duration, error) {
	span, err := rules.ParseDuration(text)
	if err != nil {
		return 0, usageError{error: fmt.Errorf("%s: %w", flag, err)}
	}
	return span, nil
}

func parsePathFlag(path string) (within func(string) bool, err error) {
	if path == "" {
		// Most likely a variable that is not set. It must not come to mean "here", or "everywhere".
		return nil, errors.New("it is empty")
	}
	if !strings.HasPrefix(path, "**") && !strings.HasPrefix(path, "~") {
		path, err = filepath.Abs(path)
		if err != nil {
			return nil, err
		}
	}
	return policy.Within(path, config.ResolveDir)
}

// filterFlags are the flags that limit a listing to some runs.
type filterFlags struct {
	stack, path, user string
}

func (f *filterFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.stack, "stack", "", "only what belongs to a stack, or project/stack, that matches `GLOB`")
	cmd.Flags().StringVar(&f.path, "path", "", "only processes whose working directory matches `GLOB`; a plain path covers all that is below it")
	cmd.Flags().StringVar(&f.user, "user", "", "only what belongs to `USER`, a name or a uid")
}

func (f *filterFlags) parse(cmd *cobra.Command) (filter report.Filter, err error) {
	for _, name := range []string{"stack", "path", "user"} {
		flag := cmd.Flag(name)
		if flag.Changed && flag.Value.String() == "" {
			return filter, usageError{error: fmt.Errorf("--%s: it is empty", name)}
		}
	}
	if !doublestar.ValidatePattern(f.stack) {
		return filter, usageError{error: fmt.Errorf("--stack: %q is not a valid glob", f.stack)}
	}
	if f.path != "" {
		filter.Within, err = parsePathFlag(f.path)
		if err != nil {
			return filter, usageError{error: fmt.Errorf("--path: %w", err)}
		}
	}
	filter.Stack = f.stack
	filter.User = f.user
	return filter, nil
}
