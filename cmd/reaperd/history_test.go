package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state/history"
)

func TestHistoryCommand(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("../../internal/state/history/testdata/v1")); err != nil {
		t.Fatal(err)
	}
	file := saveConfigFile(t, fmt.Sprintf("state_dir: %q", dir))
	expect := func(args, wantOut, wantNotes string) {
		t.Helper()
		out, notes, err := runWithConfigFile(file, strings.Fields(args)...)
		if err != nil || !regexp.MustCompile(wantOut).MatchString(out) || !regexp.MustCompile(wantNotes).MatchString(notes) {
			t.Errorf("%s: %v\n%s\n%s\nwant %s and %s", args, err, out, notes, wantOut, wantNotes)
		}
	}

	expect("history", `\nshop/dev  2026-03-0\d  dev  /srv/shop\n.* 76892 +ended +SIGKILL +node program +3d4h +99% +227 MB +adopted by pid 1;.*\n.* esbuild `, `^$`)
	expect("history", `4100 +dry-run (?s:.*) esbuild (?s:.*) failed .* still there after SIGKILL`, `^$`)
	expect("history", `\nEnded 2 processes, which freed 239 MB and 1.0 cores. Interrupted 1 deploy.\n$`, `^$`)
	expect("history --json", `^(\{"version":1,.*"pid":\d+,.*\}\n){6}$`, `^$`)
	expect("history -n 1", `^billing/prod .*\n.*TIME .*\n.* 81220 .*\n\nThese are the last 1 of 6 actions`, `^$`)
	expect("history --json --path /srv/shop", `^.*"pid":76892,.*\n.*"pid":76901,.*\n$`, `^$`)
	expect("history --json --stack shop/* -n 1", `^.*"pid":76901,.*\n$`, `^$`)
	expect("history --json --user root", `^.*"pid":80001,.*\n$`, `^$`)
	expect("history --stack qa", `^No action is recorded in .* that matches the filter.\n$`, `^$`)
	expect("history --since 1m", `^No action is recorded in .* for the last 1m.\n$`, ``)
	expect("history --since 1m --json", `^$`, ``)

	damaged := `{"version":2}` + "\n" + `{"version":1,"ti`
	hostile := report.Action{Time: time.Now(), Outcome: report.DryRun, Subject: report.Subject{PID: 7, Stack: "a\n\x1b[2J"}}
	if err := errors.Join(os.WriteFile(filepath.Join(dir, "history.jsonl"), []byte(damaged), 0o600), history.Open(dir).Append(hostile)); err != nil {
		t.Fatal(err)
	}
	const skipped = `skipped 1 damaged line\n.*skipped 1 line that a newer reaperd wrote\n`
	expect("history --since 1h", `^a\\n\\x1b\[2J .*\n +TIME .*\n.* 7 +dry-run .*\n\n$`, skipped)
	expect("history --since 1h --json", `^\{.*"pid":7,.*\}\n$`, skipped)
}

func TestHistoryRefusesABadSince(t *testing.T) {
	for _, since := range []string{"", "7", "-1h", "yesterday"} {
		_, _, err := runWithConfigFile(os.DevNull, "history", "--since="+since)
		if !errors.As(err, &usageError{}) || !strings.HasPrefix(err.Error(), "--since: ") {
			t.Errorf("%q: %v", since, err)
		}
	}
}
