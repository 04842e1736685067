//go:build linux && root

package soak

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

var users = []uint32{0, 61001, 61002}

// host is a busy build machine: a pool of live updates, each replaced when it crashes.
type host struct {
	w       *h.World
	random  *rand.Rand
	pool    []*update
	started int
	orphans []orphan
}

type update struct {
	*h.Update
	// hostless is set once its language host has died. Its program is adopted then, but its engine lives.
	hostless bool
}

type orphan struct {
	*h.Process
	since   time.Time
	records bool // a wrapper is a real shell, which records no signal
}

func (b *host) oneIn(n int) bool { return b.random.IntN(n) == 0 }

func (b *host) startUpdate() *update {
	b.started++
	return &update{Update: b.w.StartUpdate(h.UpdateSpec{
		Stack:    fmt.Sprintf("pr-%d", b.started),
		Engine:   h.UnusedAddress(), // a new engine on a dead one's port would rightly spare its orphans
		CLI:      h.Spec{UID: users[b.random.IntN(len(users))]},
		Program:  h.Spec{IgnoreSignals: b.oneIn(10)},
		Provider: b.oneIn(2),
		Esbuild:  b.oneIn(3),
	})}
}

// startBystanders starts what looks like an orphan and is none.
func (b *host) startBystanders() []*h.Process {
	dead := func() []string { return h.ProgramArgv(h.UnusedAddress(), h.UnusedAddress()) }
	busy := b.w.Start(h.Spec{Argv: []string{"make"}, Session: true})
	busy.Churn()
	return []*h.Process{
		busy,
		busy.Start(h.Spec{Argv: dead()}),
		b.w.StartOrphan(h.Spec{Argv: append([]string{"vim"}, dead()[1:]...)}),
		b.w.StartOrphan(h.Spec{Env: []string{"REAPERD_PROTECT=1"}}),
		b.w.StartOrphan(h.Spec{Argv: []string{"pulumi-resource-aws", h.UnusedAddress()}, Streams: h.File}),
	}
}

// step waits for a random moment, and has part of a random update die.
func (b *host) step() {
	time.Sleep(time.Duration(b.random.Int64N(int64(200 * time.Millisecond))))
	i := b.random.IntN(len(b.pool))
	if u := b.pool[i]; !u.hostless && b.oneIn(4) {
		u.AssertUntouched()
		u.Crash(h.Host)
		u.hostless = true
		return
	}
	b.crash(b.pool[i])
	b.pool[i] = b.startUpdate()
}

func (b *host) crash(u *update) {
	u.AssertUntouched()
	ways := []h.Crash{h.EngineAndHost, h.Engine, h.EngineOfOldHost}
	since := time.Now()
	u.Crash(ways[b.random.IntN(len(ways))])
	for _, member := range u.Members() {
		b.orphans = append(b.orphans, orphan{member, since, member != u.Wrapper})
	}
}

func (b *host) waitReaped() {
	b.w.Eventually("every orphan to end", func() bool { return !slices.ContainsFunc(b.orphans, orphan.Alive) })
}
