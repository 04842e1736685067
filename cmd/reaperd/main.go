// Command reaperd ends the processes that a crashed Pulumi or SST run leaves behind, once it has proof.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/reaperd/reaperd/internal/act/supervise"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

const (
	exitFailure  = 1
	exitUsage    = 2
	exitTimedOut = 124
)

// usageError is a mistake in the command line or the configuration.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// errReported ends a command with exit 1 when its output has already said why.
var errReported = errors.New("already reported")

func main() {
	supervise.RunIfHelper()
	if os.Getenv("GOMAXPROCS") == "" {
		// The work is serial. Idle threads would only spin, and cost memory for each core of a large host.
		runtime.GOMAXPROCS(1)
	}
	os.Exit(exitCode(execute(os.Args[1:])))
}

func exitCode(err error) int {
	if err == nil {
		return 0
	}
	if !errors.Is(err, errReported) {
		for line := range strings.SplitSeq("reaperd: "+strings.TrimRight(err.Error(), "\n"), "\n") {
			fmt.Fprintln(os.Stderr, terminal.Escape(strings.ReplaceAll(line, "\t", "  ")))
		}
	}
	if given, ok := errors.AsType[statusError](err); ok {
		return given.status
	}
	if errors.As(err, &usageError{}) {
		return exitUsage
	}
	return exitFailure
}
