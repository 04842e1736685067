package interrupt

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/reaperd/reaperd/internal/daemon/peers"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/state"
)

// peer is a running daemon, of whatever user and configuration.
type peer struct {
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

var errUnreachable = errors.New("it has no socket that this user can reach")

// askPeers asks every daemon on the host for its status. Unlike daemon.Find, it also finds daemons with another
// configuration. If a daemon has not yet seen the update of one of the CLIs, and its next scan is near, askPeers waits
// for that scan.
func askPeers(ctx context.Context, loaded config.Loaded, clis []int) ([]peer, error) {
	running, err := peers.Running()
	if err != nil {
		return nil, err
	}
	var all []peer
	for _, daemon := range running {
		all = append(all, peer{PID: daemon.PID, UID: daemon.UID, sockets: daemon.Sockets})
	}
	// The usual sockets lead to a daemon whose binary has another name, or whose process this user cannot read.
	var usual []peer
	if dir, err := loaded.StateDir(); err == nil {
		usual = append(usual, peer{UID: uint32(os.Geteuid()), sockets: []state.Socket{{Dir: dir}}})
	}
	// Root sees every process. If it does not see the system's daemon, that daemon is in another PID namespace and has
	// no say here.
	if os.Geteuid() != 0 {
		usual = append(usual, peer{UID: 0, sockets: []state.Socket{state.SystemSocket()}})
	}

	var asking sync.WaitGroup
	for i := range all {
		// A long path does not show in a socket's name, and another user's sockets cannot be listed at all.
		for _, other := range usual {
			if other.UID == all[i].UID {
				all[i].sockets = append(all[i].sockets, other.sockets...)
			}
		}
		asking.Go(func() { all[i].ask(ctx, clis) })
	}
	for i := range usual {
		asking.Go(func() { usual[i].ask(ctx, clis) })
	}
	asking.Wait()

	for _, p := range usual {
		runs := !errors.Is(p.Err, errUnreachable)
		listed := slices.ContainsFunc(all, func(other peer) bool { return other.PID == p.PID })
		if runs && !listed {
			all = append(all, p)
		}
	}
	return all, nil
}

// DaemonsOver returns the status of each daemon that answers and that could signal the user's processes. It is for
// another command that must not get round a daemon's policy. The CLIs are those that the daemons should have seen.
func DaemonsOver(ctx context.Context, loaded config.Loaded, uid uint32, clis []int) ([]*report.Status, error) {
	all, err := askPeers(ctx, loaded, clis)
	var statuses []*report.Status
	for _, p := range all {
		if p.Status != nil && p.maySignal(uid) {
			statuses = append(statuses, p.Status)
		}
	}
	return statuses, err
}

func (p *peer) ask(ctx context.Context, clis []int) {
	const waitLimit = 10 * time.Second
	unseen := func(cli int) bool { return p.Status.UpdateOf(cli) == nil }
	asked := time.Now()
	for {
		p.query(ctx)
		if p.Status == nil || !slices.ContainsFunc(clis, unseen) {
			return
		}
		nextScan := p.Status.Time.Add(time.Duration(p.Status.Daemon.IntervalSeconds * float64(time.Second)))
		scannedSince := p.Status.Time.Sub(asked) > time.Second
		if scannedSince || nextScan.Sub(asked) > waitLimit || time.Since(asked) > waitLimit {
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (p *peer) query(ctx context.Context) {
	p.Status = nil
	p.Err = errUnreachable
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
