// Package peers finds the reaperd daemons on the host by their command lines, whatever their user and configuration.
package peers

import (
	"path/filepath"
	"strings"

	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/pkg/scan"
)

// Daemon is a process that runs `reaperd run`.
type Daemon struct {
	PID int
	UID uint32
	// Sockets are those in its state folder, as far as the caller can see them.
	Sockets []state.Socket
}

// Running lists the daemons on the host, and asks none of them.
func Running() ([]Daemon, error) {
	scanner, err := scan.New()
	if err != nil {
		return nil, err
	}
	scanner.Watch(func(args []string, _ string) bool { return isDaemon(args) })
	snapshot, err := scanner.Rescan()
	if err != nil {
		return nil, err
	}
	var daemons []Daemon
	for _, pid := range snapshot.Watched() {
		process, err := snapshot.Process(pid)
		args, _ := snapshot.Args(pid)
		if err != nil || !isDaemon(args) {
			continue // it has just exited
		}
		found := Daemon{PID: pid, UID: process.EUID}
		sockets, _ := snapshot.Sockets(pid) // another user's cannot be read
		for _, socket := range sockets {
			// The system's socket is in no state folder.
			dir := filepath.Dir(socket.Name)
			if socket.Listening && socket.Unix && dir != state.SystemSocket().Dir {
				found.Sockets = append(found.Sockets, state.Socket{Dir: dir})
			}
		}
		daemons = append(daemons, found)
	}
	return daemons, nil
}

// isDaemon knows `reaperd run`, and `reaperd service run`, which is how launchd starts it.
func isDaemon(args []string) bool {
	if len(args) < 2 || !strings.HasPrefix(filepath.Base(args[0]), "reaperd") {
		return false
	}
	words := withoutConfigFlag(args[1:])
	if len(words) > 0 && words[0] == "service" {
		words = words[1:]
	}
	return len(words) > 0 && words[0] == "run"
}

// withoutConfigFlag takes out the one flag that may come before the command's name.
func withoutConfigFlag(args []string) []string {
	var words []string
	for i := 0; i < len(args); i++ {
		if args[i] == "--config" {
			i++ // its value goes too
		} else if !strings.HasPrefix(args[i], "--config=") {
			words = append(words, args[i])
		}
	}
	return words
}
