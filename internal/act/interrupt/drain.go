package interrupt

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/updates"
	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// A drain is a process that reads and discards output which has lost its reader.
//
// A Go program dies of SIGPIPE at its first write to a stdout or stderr that nobody reads. For the Pulumi CLI that
// write is the word "canceling", so a SIGINT would end it with its lock held and its plugins orphaned. A drain prevents
// that. It is a separate process, since a cancel can outlast the reaperd that asked for it.

// DrainFlag is the hidden flag of `reaperd interrupt` that makes the command call Drain with its argument.
const DrainFlag = "drain"

func drainArgs(writer proc.ID) []string {
	return []string{"reaperd", "interrupt", "--" + DrainFlag, fmt.Sprintf(idFormat, writer.PID, writer.Start)}
}

// IsDrain reports whether a command line is that of a drain, which exits by itself.
func IsDrain(args []string) bool {
	const beforeID = 3
	return len(args) == beforeID+1 && slices.Equal(args[:beforeID], drainArgs(proc.ID{})[:beforeID])
}

// startDrains makes sure that the process's stdout and stderr have readers until it exits.
func startDrains(writer proc.ID, streams [3]proc.Stream) error {
	if !updates.CanKeepReaders(streams) {
		return policy.ErrNoReader
	}
	for fd := 1; fd <= 2; fd++ {
		if fd == 2 && streams[1].Lost && streams[2] == streams[1] {
			// Both streams are the same pipe, which has its drain already.
			break
		}
		if err := startDrain(writer, fd, streams[fd]); err != nil {
			return fmt.Errorf("%w (%w)", policy.ErrNoReader, err)
		}
	}
	return nil
}

const idFormat = "%d:%d"

// Drain is the main function of a drain. It discards stdin until the writer has exited, even if other processes still
// write to the pipe, since reaperd has no reason to keep those alive.
func Drain(writer string) error {
	var id proc.ID
	if _, err := fmt.Sscanf(writer, idFormat, &id.PID, &id.Start); err != nil {
		return err
	}
	scanner, err := scan.New()
	if err != nil {
		return err
	}
	alive := func() bool {
		_, err := scanner.State(id)
		return !errors.Is(err, proc.ErrGone)
	}
	if alive() {
		go func() { _, _ = io.Copy(io.Discard, os.Stdin) }() // even after an error, holding the pipe prevents SIGPIPE
	}
	for alive() {
		time.Sleep(100 * time.Millisecond)
	}
	return nil
}
