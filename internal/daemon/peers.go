package daemon

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reaperd/reaperd/internal/config"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/pkg/scan"
)

// Peer is a running daemon, of whatever user and configuration.
type Peer struct {
	// PID is zero for one that is known only by its socket.
	PID int
	UID uint32
	// Status is nil if it cannot be asked, and Err then says why.
	Status *report.Status
	Err    error
	// SharedDir is its state folder, if the caller may keep records there: the daemon runs as the same user.
	SharedDir string

	sockets []state.Socket // where it may answer
}

var errClosed = errors.New("it has no socket that this user can reach")

// Peers asks every daemon on the host. Unlike Find, it does not depend on the caller's configuration to lead to them.
// One that has yet to see an update of the CLIs is given until its next scan, if that is near.
func Peers(ctx context.Context, loaded config.Loaded, clis []int) ([]Peer, error) {
	peers, err := findPeers()
	if err != nil {
		return nil, err
	}
	// The usual sockets lead to a daemon whose binary has another name, or whose process this user cannot read.
	var usual []Peer
	if dir, err := loaded.StateDir(); err == nil {
		usual = append(usual, Peer{UID: uint32(os.Geteuid()), sockets: []state.Socket{{Dir: dir}}})
	}
	// Root sees every process, so a daemon that it does not see is in another PID namespace, and none of its business.
	if os.Geteuid() != 0 {
		usual = append(usual, Peer{UID: 0, sockets: []state.Socket{state.SystemSocket()}})
	}

	var asking sync.WaitGroup
	for i := range peers {
		// A long path does not show in a socket's name, and another user's sockets cannot be listed at all.
		for _, other := range usual {
			if other.UID == peers[i].UID {
				peers[i].sockets = append(peers[i].sockets, other.sockets...)
			}
		}
		asking.Go(func() { peers[i].ask(ctx, clis) })
	}
	for i := range usual {
		asking.Go(func() { usual[i].ask(ctx, clis) })
	}
	asking.Wait()

	for _, peer := range usual {
		runs := !errors.Is(peer.Err, errClosed)
		listed := slices.ContainsFunc(peers, func(other Peer) bool { return other.PID == peer.PID })
		if runs && !listed {
			peers = append(peers, peer)
		}
	}
	return peers, nil
}

// findPeers lists the processes that are daemons by their command line, and asks none of them.
func findPeers() ([]Peer, error) {
	scanner, err := scan.New()
	if err != nil {
		return nil, err
	}
	scanner.Watch(func(args []string, _ string) bool { return isDaemon(args) })
	snapshot, err := scanner.Rescan()
	if err != nil {
		return nil, err
	}
	var peers []Peer
	for _, pid := range snapshot.Watched() {
		process, err := snapshot.Process(pid)
		args, _ := snapshot.Args(pid)
		if err != nil || !isDaemon(args) {
			continue // it has just exited
		}
		peer := Peer{PID: pid, UID: process.EUID}
		sockets, _ := snapshot.Sockets(pid) // another user's cannot be read
		for _, socket := range sockets {
			// The system's socket is in no state folder.
			dir := filepath.Dir(socket.Name)
			if socket.Listening && socket.Unix && dir != state.SystemSocket().Dir {
				peer.sockets = append(peer.sockets, state.Socket{Dir: dir})
			}
		}
		peers = append(peers, peer)
	}
	return peers, nil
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

func (p *Peer) ask(ctx context.Context, clis []int) {
	const patience = 10 * time.Second
	unseen := func(cli int) bool { return p.Status.UpdateOf(cli) == nil }
	asked := time.Now()
	for {
		p.query(ctx)
		if p.Status == nil || !slices.ContainsFunc(clis, unseen) {
			return
		}
		nextScan := p.Status.Time.Add(time.Duration(p.Status.Daemon.IntervalSeconds * float64(time.Second)))
		scannedSince := p.Status.Time.Sub(asked) > time.Second
		if scannedSince || nextScan.Sub(asked) > patience || time.Since(asked) > patience {
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (p *Peer) query(ctx context.Context) {
	p.Status = nil
	p.Err = errClosed
	for _, socket := range slices.Compact(p.sockets) {
		status, err := socket.Status(ctx)
		if err != nil {
			if !errors.Is(err, state.ErrNoDaemon) && !errors.Is(err, os.ErrPermission) {
				p.Err = err
			}
			continue
		}
		if p.PID != 0 && status.Daemon.PID != p.PID {
			continue
		}
		p.PID = status.Daemon.PID
		p.Status = status
		p.Err = nil
		// The system's daemon has a second socket, whose folder holds no records.
		isStateDir := !status.Daemon.System || status.Daemon.StateDir == socket.Dir
		if isStateDir && p.UID == uint32(os.Geteuid()) && status.Daemon.UID == os.Geteuid() {
			p.SharedDir = socket.Dir
		}
		return
	}
}
