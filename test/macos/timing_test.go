package macos_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
)

// These tests hold the reaper's timing, which is the same on every system. They use the simulated kernel because its
// processes live by a clock that the test moves.

// timeline notes each action with the Mac's time, counted from when the timeline was made.
type timeline struct {
	mac   *mac
	began time.Duration
	lines []string
}

func (l *timeline) elapsed() time.Duration {
	_, awake := l.mac.Clocks()
	return awake - l.began
}

func (l *timeline) ObserveAction(a report.Action) {
	l.lines = append(l.lines, fmt.Sprint(l.elapsed(), " ", a.Signal, " ", a.Outcome))
}
func (*timeline) ObserveOrphan(string)       {}
func (*timeline) ObserveHeldBack()           {}
func (*timeline) ObserveDroppedRound()       {}
func (*timeline) ObserveReadErrors(_, _ int) {}

func (l *timeline) expect(t *testing.T, want ...string) {
	t.Helper()
	if !slices.Equal(l.lines, want) {
		t.Errorf("got %q, want %q", l.lines, want)
	}
}

// timedReaper returns a Reaper with a grace of 12 s and a timeout of 7 s, neither a multiple of the interval. The Mac's
// time follows the given clock.
func timedReaper(t *testing.T, m *mac, now func() time.Time, yaml string) (*reaper.Reaper, *timeline) {
	p := must(policy.Parse([]byte("{interval: 5s, grace: 12s, term_timeout: 7s, "+yaml+"}"), m.resolve))
	actions := &timeline{mac: m}
	actions.began = actions.elapsed()
	began := now()
	host := reaper.Host{Scanner: m.newScanner(), NewSender: kill.New, Now: func() time.Time {
		m.Pass(now().Sub(began) - actions.elapsed())
		return now()
	}}
	r := reaper.NewOn(host, p, t.TempDir(), slog.New(slog.DiscardHandler), actions)
	if err := r.SelfTest(); err != nil {
		t.Fatal(err)
	}
	return r, actions
}

// loneOrphan crashes an update, and leaves only its program.
func (m *mac) loneOrphan() *process {
	u := m.startUpdate(updateSpec{})
	u.esbuild.Exit()
	u.esbuild.Collect()
	u.crash()
	return u.program
}

// follow drives a Watch as the daemon's loop does, until the time has passed.
func follow(t *testing.T, w *reaper.Watch, clock *time.Time, duration time.Duration) {
	end := clock.Add(duration)
	for nextScan := *clock; clock.Before(end); *clock = clock.Add(w.NextPoll(nextScan.Sub(*clock))) {
		if w.Poll() || !clock.Before(nextScan) {
			if err := w.Cycle(); err != nil {
				t.Fatal(err)
			}
			nextScan = clock.Add(w.Policy().Interval)
		}
	}
}

func TestAWatchSignalsWhenTheGraceAndTheTimeoutRunOut(t *testing.T) {
	m := boot(options{})
	m.loneOrphan().Catch(syscall.SIGTERM)
	clock := time.Unix(1_800_000_000, 0)
	r, actions := timedReaper(t, m, func() time.Time { return clock }, "")
	follow(t, reaper.NewWatch(r), &clock, time.Minute)
	actions.expect(t, "12s SIGTERM sent", "19s SIGKILL sent", "19.05s SIGKILL ended")
}

func TestAWatchCountsALongPauseAsOneInterval(t *testing.T) {
	m := boot(options{})
	m.loneOrphan()
	clock := time.Unix(1_800_000_000, 0)
	r, actions := timedReaper(t, m, func() time.Time { return clock }, "")
	w := reaper.NewWatch(r)
	if err := w.Cycle(); err != nil {
		t.Fatal(err)
	}
	clock = clock.Add(time.Hour)
	follow(t, w, &clock, time.Minute)
	actions.expect(t, "1h0m7s SIGTERM sent", "1h0m7.05s SIGTERM ended")
}

func TestALookGrowsStale(t *testing.T) {
	clock := time.Unix(1_800_000_000, 0)
	r, _ := timedReaper(t, boot(options{}), func() time.Time { return clock }, "")
	first := must(r.LookAfresh(policy.Options{}))
	second := must(r.LookAfresh(policy.Options{}))
	clock = clock.Add(2 * time.Second)
	if !first.Stale() || second.Stale() {
		t.Error("for two seconds, the latest look and no other may be acted on")
	}
	clock = clock.Add(time.Millisecond)
	if !second.Stale() {
		t.Error("the look is still fresh after two seconds")
	}
}

func TestTheTimingOfASingleReaping(t *testing.T) {
	for name, test := range map[string]struct {
		yaml     string
		orphans  int
		stubborn bool
		// patience is when the reaping is cancelled.
		patience time.Duration
		want     []string
		returns  time.Duration
	}{
		"with nothing to do, it does not wait": {patience: time.Hour},
		"a second takes the place of the grace": {
			orphans: 1, patience: time.Hour,
			want: []string{"1s SIGTERM sent", "1.05s SIGTERM ended"}, returns: 1050 * time.Millisecond,
		},
		"the timeout holds": {
			orphans: 1, stubborn: true, patience: time.Hour,
			want: []string{"1s SIGTERM sent", "8s SIGKILL sent", "8.05s SIGKILL ended"}, returns: 8050 * time.Millisecond,
		},
		"the rate limit holds, with its second of slack": {
			yaml: "max_kills_per_minute: 1", orphans: 2, patience: time.Hour,
			want:    []string{"1s SIGTERM sent", "1.05s SIGTERM ended", "1m2s SIGTERM sent", "1m2.05s SIGTERM ended"},
			returns: 62050 * time.Millisecond,
		},
		"cancelled before the second look, it sends nothing": {
			orphans: 1, patience: 900 * time.Millisecond, returns: 900 * time.Millisecond,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := boot(options{})
				for range test.orphans {
					if orphan := m.loneOrphan(); test.stubborn {
						orphan.Catch(syscall.SIGTERM)
					}
				}
				r, actions := timedReaper(t, m, time.Now, test.yaml)
				ctx, cancel := context.WithTimeout(t.Context(), test.patience)
				defer cancel()
				began := time.Now()
				if _, err := r.Once(ctx, reaper.Scope{}); (err != nil) != (ctx.Err() != nil) {
					t.Error(err)
				}
				if took := time.Since(began); took != test.returns {
					t.Errorf("returned after %v, want %v", took, test.returns)
				}
				actions.expect(t, test.want...)
			})
		})
	}
}
