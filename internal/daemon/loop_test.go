package daemon

import (
	"context"
	"os"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// fakeDaemon runs the loop in a synctest bubble, where time passes only while every goroutine waits.
type fakeDaemon struct {
	began    time.Time
	exits    chan struct{}
	reloads  chan os.Signal
	interval time.Duration
	// reloadedInterval is the interval after a reload.
	reloadedInterval time.Duration
	scanTakes        time.Duration
	// dueAt is when the watch asks for a scan, as it does when a grace runs out. Zero means never.
	dueAt time.Duration
	// scans holds the time at which each scan began.
	scans []time.Duration
}

func (d *fakeDaemon) Exits() <-chan struct{} { return d.exits }

func (d *fakeDaemon) Poll() bool { return d.dueAt != 0 && time.Since(d.began) >= d.dueAt }

func (d *fakeDaemon) NextPoll(limit time.Duration) time.Duration {
	if d.dueAt != 0 {
		return min(limit, d.dueAt-time.Since(d.began))
	}
	return limit
}

func (d *fakeDaemon) scan() {
	if d.Poll() {
		d.dueAt = 0
	}
	d.scans = append(d.scans, time.Since(d.began))
	time.Sleep(d.scanTakes)
}

func TestWhenTheDaemonScans(t *testing.T) {
	const ms, s = time.Millisecond, time.Second
	for name, test := range map[string]struct {
		daemon fakeDaemon
		// meanwhile runs beside the loop, from its start.
		meanwhile func(*fakeDaemon)
		want      []time.Duration
	}{
		"at each interval": {want: []time.Duration{5 * s, 10 * s}},
		"an interval after a slow scan has ended": {
			daemon: fakeDaemon{scanTakes: s},
			want:   []time.Duration{5 * s, 11 * s},
		},
		"when a grace runs out": {
			daemon: fakeDaemon{dueAt: 1500 * ms},
			want:   []time.Duration{1500 * ms, 6500 * ms, 11500 * ms},
		},
		"soon after an engine exits": {
			meanwhile: func(d *fakeDaemon) {
				time.Sleep(s)
				d.exits <- struct{}{}
			},
			want: []time.Duration{1200 * ms, 6200 * ms, 11200 * ms},
		},
		"soon for the first of a stream of exits, and once for the rest": {
			meanwhile: func(d *fakeDaemon) {
				for range 12 {
					time.Sleep(30 * ms)
					d.exits <- struct{}{}
				}
			},
			want: []time.Duration{230 * ms, 980 * ms, 5980 * ms, 10980 * ms},
		},
		"on time, if an exit comes just before a scan": {
			meanwhile: func(d *fakeDaemon) {
				time.Sleep(4900 * ms)
				d.exits <- struct{}{}
			},
			want: []time.Duration{5 * s, 10 * s},
		},
		"at once after a reload, and then at the new interval": {
			daemon: fakeDaemon{reloadedInterval: 4 * s},
			meanwhile: func(d *fakeDaemon) {
				time.Sleep(s)
				d.reloads <- syscall.SIGHUP
			},
			want: []time.Duration{s, 5 * s, 9 * s},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d := &test.daemon
				d.began = time.Now()
				d.interval = 5 * s
				d.exits = make(chan struct{})
				d.reloads = make(chan os.Signal)
				if test.meanwhile != nil {
					go test.meanwhile(d)
				}
				ctx, cancel := context.WithTimeout(t.Context(), 12500*ms)
				defer cancel()
				loop{
					watch:    d,
					interval: func() time.Duration { return d.interval },
					scan:     d.scan,
					reload:   func() { d.interval = d.reloadedInterval },
				}.run(ctx, d.reloads)
				if !slices.Equal(d.scans, test.want) {
					t.Errorf("scanned at %v, want %v", d.scans, test.want)
				}
			})
		})
	}
}
