package daemon

import (
	"bytes"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reaperd/reaperd/internal/report"
)

func TestTheDaemonIsUnhealthyOnceScansAreLate(t *testing.T) {
	for _, interval := range []time.Duration{time.Second, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			b := newBoard(report.Daemon{IntervalSeconds: interval.Seconds()})
			expect := func(when string, want bool) {
				t.Helper()
				if _, self := b.read(); self.Healthy != want || (len(self.Problems) == 0) != want {
					t.Errorf("every %v, %s: %+v", interval, when, self)
				}
			}
			expect("before the first scan", false)
			b.publish(&report.Status{})
			time.Sleep(3*interval + scanAllowance - time.Millisecond)
			expect("just within the allowance", true)
			time.Sleep(time.Millisecond)
			expect("past the allowance", false)
			b.publish(&report.Status{})
			expect("after the next scan", true)
		})
	}
}

func TestTheWatchdogIsFedOnlyWhileScansSucceed(t *testing.T) {
	t.Chdir(t.TempDir()) // for a path that is short on any system
	systemd, err := net.ListenPacket("unixgram", "notify")
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()
	t.Setenv("NOTIFY_SOCKET", "notify")
	t.Setenv("WATCHDOG_USEC", "60000000")
	t.Setenv("WATCHDOG_PID", "")

	synctest.Test(t, func(t *testing.T) {
		d := &Daemon{Options: Options{Log: slog.New(slog.DiscardHandler)}, board: newBoard(report.Daemon{IntervalSeconds: 20})}
		// feedsDuring reads up to a message of its own, so that it never has to wait for one that is not sent.
		feedsDuring := func(span time.Duration) (feeds int) {
			time.Sleep(span)
			synctest.Wait()
			d.notify("END")
			for message := make([]byte, 64); ; feeds++ {
				n, _, err := systemd.ReadFrom(message)
				if err != nil || string(message[:n]) == "END" {
					return feeds
				}
			}
		}
		d.board.publish(&report.Status{})
		go d.feedWatchdog(t.Context())
		// One scan is good for 90 s, and the watchdog is fed every 20 s from the start.
		if feeds := feedsDuring(90 * time.Second); feeds != 5 {
			t.Errorf("fed %d times while the scan was recent", feeds)
		}
		if feeds := feedsDuring(time.Minute); feeds != 0 {
			t.Errorf("fed %d times while no scan finished", feeds)
		}
		d.board.publish(&report.Status{})
		if feeds := feedsDuring(20 * time.Second); feeds != 1 {
			t.Errorf("fed %d times after scans resumed", feeds)
		}
	})
}

func TestUnjudgedProcessesAreLoggedAtMostHourly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		d := &Daemon{Options: Options{Log: slog.New(slog.NewTextHandler(&log, nil))}}
		for range 150 {
			d.noteUnjudged(&report.Status{Unreadable: 1})
			time.Sleep(time.Minute)
		}
		if lines := strings.Count(log.String(), "\n"); lines != 3 {
			t.Errorf("%d lines in two and a half hours:\n%s", lines, &log)
		}
	})
}
