package notice

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reaperd/reaperd/internal/report"
)

// recorded runs the test on a made-up clock. sent lets the time pass, and returns the notices since its last call.
func recorded(t *testing.T, takes time.Duration, test func(n *Notifier, sent func(time.Duration) []Notice)) {
	synctest.Test(t, func(*testing.T) {
		var mu sync.Mutex
		var notices []Notice
		isLocked := func(run string) bool { return run == "locked" }
		n := start(Options{NeedsRecovery: isLocked, LeftLock: isLocked}, func(ctx context.Context, _ Settings, n Notice) []Delivery {
			mu.Lock()
			notices = append(notices, n)
			mu.Unlock()
			select {
			case <-ctx.Done():
			case <-time.After(takes):
			}
			return nil
		})
		defer n.Close()
		test(n, func(wait time.Duration) (got []Notice) {
			time.Sleep(wait)
			synctest.Wait()
			mu.Lock()
			defer mu.Unlock()
			got, notices = notices, nil
			return got
		})
	})
}

func ended(run string, pid int) report.Action {
	return report.Action{Action: "terminate", Outcome: report.Ended, Subject: report.Subject{PID: pid, Run: run, MemoryBytes: 100e6}}
}

func texts(notices []Notice) (lines []string) {
	for _, n := range notices {
		lines = append(lines, string(n.Event)+" "+n.Text)
	}
	return lines
}

func expect(t *testing.T, got []Notice, want ...string) {
	t.Helper()
	if !slices.Equal(texts(got), want) {
		t.Errorf("got  %q\nwant %q", texts(got), want)
	}
}

func TestALanguageHostAloneIsNewsOnlyIfItsStackNeedsRecovery(t *testing.T) {
	recorded(t, 0, func(n *Notifier, sent func(time.Duration) []Notice) {
		for pid, run := range []string{"locked", "early error"} {
			host := ended(run, pid)
			host.Role = "host"
			n.ObserveAction(host)
		}
		if got := sent(time.Minute); len(got) != 1 || !got[0].NeedsRecovery {
			t.Errorf("of the hosts: %+v", got)
		}
		n.ObserveAction(ended("early error", 7))
		if got := sent(time.Minute); len(got) != 1 {
			t.Errorf("of a later orphan: %+v", got)
		}
	})
}

func TestARunIsToldOnceForEachEvent(t *testing.T) {
	recorded(t, 0, func(n *Notifier, sent func(time.Duration) []Notice) {
		status := &report.Status{Runs: []report.Run{{ID: "locked", State: report.RunCrashed, Tool: "pulumi", Operation: "up", Project: "shop", Stack: "dev\x1b[2J"}}}
		n.ObserveScan(status)
		n.ObserveAction(ended("locked", 1))
		n.ObserveAction(ended("locked", 2))
		n.ObserveAction(report.Action{Outcome: report.DryRun, Subject: report.Subject{PID: 9, Run: "other"}})
		expect(t, sent(time.Minute), "cleaned shop/dev\\x1b[2J: `pulumi up` crashed, and the stack is still locked. "+
			"reaperd ended 2 orphaned processes (200 MB). Before the next deploy, run: reaperd recover")
		for range 60 {
			n.ObserveScan(status)
			expect(t, sent(time.Minute))
		}
		n.ObserveAction(ended("locked", 3)) // a provider, after its long grace
		expect(t, sent(time.Minute))

		subject := report.Subject{PID: 7, Run: "b", Stack: "prod", UID: uint32(os.Geteuid())}
		status = &report.Status{Updates: []report.Update{{Subject: subject, Verdict: "stalled", IdleSeconds: 600, Interruptible: true, Abandoned: "its sst is gone"}}}
		n.ObserveScan(status)
		n.ObserveAction(report.Action{Action: "interrupt", Outcome: report.Failed, Detail: "not permitted", Subject: subject})
		expect(t, sent(time.Minute), "abandoned prod: the deploy (pid 7) is abandoned: its sst is gone.", "failed prod: could not interrupt pid 7: not permitted.",
			"stalled prod: the deploy has made no progress for 10m. `reaperd diagnose 7` shows why. To cancel it: reaperd interrupt 7")
		n.ObserveScan(status)
		expect(t, sent(time.Hour))
		if n.ObserveScan(&report.Status{}); len(n.told) > 0 {
			t.Errorf("runs that are long gone are remembered: %v", n.told)
		}
	})
}

func TestABurstIsOneSummary(t *testing.T) {
	recorded(t, 0, func(n *Notifier, sent func(time.Duration) []Notice) {
		for pid := 1; pid <= 50; pid++ {
			n.ObserveAction(ended(fmt.Sprint(pid), pid))
		}
		got := sent(time.Hour)
		if expect(t, got, "summary Several things happened: 50 cleaned (pid 1 and 49 more). See reaperd status."); len(got) == 1 && got[0].Counts[Cleaned] != 50 {
			t.Errorf("counts: %v", got[0].Counts)
		}
	})
}

func TestALongFloodIsPacedAndLosesNothing(t *testing.T) {
	for _, takes := range []time.Duration{0, sendTimeout} {
		recorded(t, takes, func(n *Notifier, sent func(time.Duration) []Notice) {
			var notices []Notice
			for pid := 1; pid <= 300; pid++ {
				before := time.Now()
				n.ObserveAction(ended(fmt.Sprint(pid), pid))
				if n.ObserveScan(&report.Status{}); time.Since(before) > 0 {
					t.Fatal("the daemon waited for the notifier")
				}
				notices = append(notices, sent(time.Second)...)
			}
			told := 0
			notices = append(notices, sent(time.Hour)...)
			for _, notice := range notices {
				told += max(1, notice.Counts[Cleaned])
			}
			if limit := burst + int(300*time.Second/pace) + 2; told != 300 || len(notices) > limit {
				t.Errorf("%d notices told of %d runs", len(notices), told)
			}
		})
	}
}

func TestCloseSendsWhatIsWaiting(t *testing.T) {
	recorded(t, time.Hour, func(n *Notifier, sent func(time.Duration) []Notice) {
		n.ObserveAction(ended("a", 1))
		n.Close()
		expect(t, sent(0), "cleaned pid 1: reaperd ended 1 orphaned process (100 MB).")
	})
}

func TestTheCommandGetsOneLineOfJSON(t *testing.T) {
	file := filepath.Join(t.TempDir(), "$(x) y")
	sent := (&occurrence{event: Stalled, subject: report.Subject{Stack: "a\n\u202e\"b"}}).notice(false, false)
	deliveries := Send(t.Context(), Settings{Command: []string{"tee", file}}, sent)
	line, err := os.ReadFile(file)
	var got Notice
	if err != nil || len(deliveries) != 1 || deliveries[0].Err != nil || json.Unmarshal(line, &got) != nil {
		t.Fatalf("%v, %v: %s", deliveries, err, line)
	}
	if got.Stack != sent.Stack || got.Schema != 1 || got.Host == "" || strings.ContainsAny(string(line[:len(line)-1]), "\n\u202e") {
		t.Errorf("got %q", line)
	}
}

func TestAFailingCommandIsNamedWithoutItsArgumentsOrOutput(t *testing.T) {
	for want, command := range map[string][]string{
		"exit status 3": {"sh", "-c", "echo secret >&2; exit 3"}, "no such file": {"/missing", "secret"}, "took longer": {"sh", "-c", "exec sleep 600"},
	} {
		patience := time.Minute
		if want == "took longer" {
			patience = 200 * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		got := fmt.Sprint(SendTest(ctx, Settings{Command: command}))
		if cancel(); !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("want %q, got %s", want, got)
		}
	}
}

func TestOsascriptGetsTheTextAsAnArgument(t *testing.T) {
	program := filepath.Join(t.TempDir(), "osascript")
	if err := os.WriteFile(program, []byte("#!/bin/sh\nprintf '%s\\n' \"$@\" >\"$0.got\""), 0o755); err != nil {
		t.Fatal(err)
	}
	const text = `-e" & (do shell script "id") & "`
	err := macDesktop{console: program, osascript: program}.show(t.Context(), "reaperd: test", text)
	got, _ := os.ReadFile(program + ".got")
	if script, ok := strings.CutSuffix(string(got), "\nreaperd: test\n"+text+"\n"); err != nil || !ok || strings.Contains(script, "shell") {
		t.Errorf("%v: %q", err, got)
	}
	if err := (macDesktop{console: "/missing", osascript: program}).show(t.Context(), "", ""); !errors.Is(err, errNoDesktop) {
		t.Errorf("with nobody at the screen: %v", err)
	}
}
