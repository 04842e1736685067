package supervise

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/kill"
)

// exec starts three copies of reaperd, which know their parts by their first argument.
const (
	// supervisorName takes the place of the program's name in exec's own command line.
	supervisorName = "reaperd-supervisor"
	witnessName    = "signal-witness"
	// launcherName is followed by the signals to ignore, the command's path, and the command's arguments.
	launcherName = "command-launcher"
)

func isSupervisor(args []string) bool { return len(args) > 0 && args[0] == supervisorName }

func isWitness(args []string) bool { return len(args) == 1 && args[0] == witnessName }

// IsSupervisor reports whether this process is to call [Supervise]. Any other exec calls [RunFront].
func IsSupervisor() bool { return isSupervisor(os.Args) }

// RunIfHelper does not return in a witness, or in the launcher of the command.
func RunIfHelper() {
	switch {
	case isWitness(os.Args):
		runWitness()
	case len(os.Args) > 3 && os.Args[0] == launcherName:
		runLauncher(parseSignals(os.Args[1]), os.Args[2], os.Args[3:])
	}
}

// ownExecutable outlasts an upgrade on Linux, and gives a helper a name that `killall reaperd` does not match.
func ownExecutable() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	return os.Executable()
}

// launch starts the command. Go cannot set a child's signals between fork and exec, so a launcher comes between the two
// if the command is to ignore some, or has the terminal and could be stopped by Ctrl-Z before its exec.
func launch(path string, argv []string, ignored []syscall.Signal, attributes *syscall.ProcAttr) (pid int, err error) {
	if len(ignored) == 0 && !attributes.Sys.Foreground {
		// A Ctrl-Z from the supervisor's first moment, in the front's group, may still be pending. SIGCONT discards it.
		if err := kill.Relay(os.Getpid(), syscall.SIGCONT); err != nil {
			return 0, err
		}
		restore := unblockStops()
		defer restore()
		return syscall.ForkExec(path, argv, attributes)
	}
	self, err := ownExecutable()
	if err != nil {
		return 0, err
	}
	return syscall.ForkExec(self, append([]string{launcherName, formatSignals(ignored), path}, argv...), attributes)
}

// runLauncher becomes the command, with the signals as exec's caller had set them.
func runLauncher(ignored []syscall.Signal, path string, argv []string) {
	for _, number := range ignored {
		signal.Ignore(number)
	}
	_ = unblockStops()
	failure := &StartError{Name: argv[0], Err: syscall.Exec(path, argv, os.Environ())}
	fmt.Fprintln(os.Stderr, terminal.Escape("reaperd: "+failure.Error()))
	os.Exit(failure.Status())
}
