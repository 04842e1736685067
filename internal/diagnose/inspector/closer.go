package inspector

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// CloserFlag is the hidden flag of `reaperd diagnose` that makes the command call RunCloser.
const CloserFlag = "close-inspector"

// closerPatience outlasts any inspection. A command that is still not done by then was stopped, as by Ctrl-Z.
const closerPatience = openPatience + answerPatience + closePatience

// closer is a copy of reaperd in a session of its own. It closes the port when the command cannot: because it was killed,
// or because the port opens after the command has ended.
type closer struct {
	pid int
	// orders is its stdin, on which it first gets the port to watch. A second JSON value tells it to exit. If the
	// stream ends without one, as it does when the command is killed, it closes the port.
	orders io.WriteCloser
}

// startCloser returns once the closer is ready to take over.
func startCloser(p *port) (*closer, error) {
	path, err := ownExecutable()
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{
		Path:        path,
		Args:        []string{"reaperd", "diagnose", "--" + CloserFlag, strconv.Itoa(p.Process.PID)},
		Env:         []string{"REAPERD_PROTECT=1"},
		Dir:         "/",
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	orders, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	ready, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	defer ready.Close()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	if err := json.NewEncoder(orders).Encode(p); err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(ready, make([]byte, 1)); err != nil {
		return nil, fmt.Errorf("it exited at once: %w", err)
	}
	return &closer{pid: cmd.Process.Pid, orders: orders}, nil
}

// ownExecutable returns the path from which to start the closer. On Linux that is /proc/self/exe, which still works
// after an upgrade has replaced the file, and gives the closer a name that `killall reaperd` does not match.
func ownExecutable() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	return os.Executable()
}

// dismiss says that there is no port to close.
func (c *closer) dismiss() {
	_ = json.NewEncoder(c.orders).Encode(true) // a closer that has died needs no word
	_ = c.orders.Close()
}

// handOver leaves the port to the closer.
func (c *closer) handOver() { _ = c.orders.Close() }

// RunCloser is the closer's side. It ends when it is dismissed, when it has closed the port, or with the program.
func RunCloser() error {
	// The closer is needed most when a job is cancelled or a terminal is closed, so it must survive those signals.
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGPIPE)
	p, err := newPort()
	if err != nil {
		return err
	}
	p.scanner.Watch(func(args []string, _ string) bool { return slices.Equal(args, os.Args) })
	p.isAnothersTurn = func() bool { return hasLaterCloser(p.scanner, p.Process.PID) }
	orders := json.NewDecoder(os.Stdin)
	if err := orders.Decode(p); err != nil {
		return err
	}
	if _, err := fmt.Println(); err != nil {
		return err
	}
	order := make(chan error, 1)
	go func() { order <- orders.Decode(new(bool)) }()
	select {
	case err := <-order:
		if err == nil {
			return nil
		}
	case <-time.After(closerPatience):
	}
	for {
		forGood, err := p.close(context.Background())
		if forGood || err != nil {
			return err
		}
	}
}

// hasLaterCloser reports whether a newer inspection of the same program has started a closer of its own. Only a process
// of root or of the program's user counts, since anyone can start one with these arguments.
func hasLaterCloser(scanner *scan.Scanner, programPID int) bool {
	snapshot, err := scanner.Refresh()
	if err != nil {
		return false
	}
	self, selfErr := snapshot.Process(snapshot.Self())
	program, programErr := snapshot.Process(programPID)
	if selfErr != nil || programErr != nil {
		return false
	}
	return slices.ContainsFunc(snapshot.Watched(), func(pid int) bool {
		other, err := snapshot.Process(pid)
		return err == nil && takesTurnFrom(other, self, program)
	})
}

// takesTurnFrom reports whether the other closer's inspection may be using the port. Its turn ends with that inspection.
// It never closes a port that was open before it began, so to wait for its exit could leave that port open for good.
func takesTurnFrom(other, self, program proc.Process) bool {
	trusted := other.UID == 0 || other.UID == program.UID
	return trusted && other.State == proc.Running && other.Start > self.Start && other.Age < closerPatience
}
