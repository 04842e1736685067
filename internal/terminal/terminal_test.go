package terminal

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
)

func FuzzForeignTextStaysText(f *testing.F) {
	f.Add("a\x1b[2J\n\x7f\u009b\u202e\xff\U000e0041é")
	f.Fuzz(func(t *testing.T, text string) {
		var encoded strings.Builder
		if err := json.NewEncoder(SafeJSON{&encoded}).Encode(text); err != nil {
			t.Fatal(err)
		}
		for _, shown := range []string{Escape(text), strings.TrimSuffix(encoded.String(), "\n")} {
			if strings.ContainsFunc(shown, func(r rune) bool { return !strconv.IsPrint(r) }) || strings.ToValidUTF8(shown, "") != shown {
				t.Errorf("%q is not plain text", shown)
			}
		}
		var decoded string
		if err := json.Unmarshal([]byte(encoded.String()), &decoded); err != nil || decoded != string([]rune(text)) {
			t.Errorf("the JSON reads back as %q, %v", decoded, err)
		}
	})
}

func TestDuration(t *testing.T) {
	for seconds, want := range map[float64]string{0: "0s", 59.6: "1m", 125: "2m5s", 3601: "1h", 273600: "3d4h"} {
		if got := Duration(seconds); got != want {
			t.Errorf("%v: got %s", seconds, got)
		}
	}
}

func TestStatusShowsTrees(t *testing.T) {
	subject := func(pid int, rule, executable string, megabytes uint64) report.Subject {
		return report.Subject{
			PID: pid, Rule: rule, Executable: executable, Descendant: executable == "esbuild", Project: "shop", Stack: "dev",
			AgeSeconds: 273600, CPUCores: 0.5, MemoryBytes: megabytes * 1e6,
		}
	}
	const program = "pulumi-node-program"
	status := &report.Status{
		Daemon: &report.Daemon{},
		Processes: []report.Process{
			{Subject: subject(70, program, "node", 227), Verdict: "orphaned", Reason: "adopted", Action: "terminate"},
			{Subject: subject(71, program, "esbuild", 12), Verdict: "orphaned", Reason: "child of 70", Action: "terminate", Depth: 1},
			{Subject: subject(81, "pulumi-language-host", "x", 40), Verdict: "stalled", Reason: "idle", Depth: 1, Update: 80},
			{Subject: subject(82, program, "node", 163), Verdict: "stalled", Reason: "idle", Depth: 2, Update: 80},
			{Subject: subject(83, "pulumi-provider", "pulumi-resource-aws", 900), Verdict: "stalled", Reason: "idle", Depth: 1, Update: 80},
		},
		Updates: []report.Update{{
			Subject: subject(80, "", "pulumi", 99), Operation: "up", Verdict: "stalled", Reason: "idle", IdleSeconds: 660,
			Holding: []report.Child{{PID: 84, Executable: "es\nbuild"}},
		}},
	}
	var out strings.Builder
	NewPrinter(&out).Status(status)
	want := strings.ReplaceAll(`PID  VERDICT   WHAT                STACK     AGE   CPU  MEM     WHY
70   orphaned  node program        shop/dev  3d4h  50%  227 MB  adopted
71   orphaned  └─ esbuild                    3d4h  50%  12 MB   child of 70
80   stalled   pulumi up           shop/dev  3d4h  50%  99 MB   idle
81   stalled   ├─ language host    shop/dev  3d4h  50%  40 MB   idle
82   stalled   │  └─ node program  shop/dev  3d4h  50%  163 MB  idle
83   stalled   └─ provider aws     shop/dev  3d4h  50%  900 MB  idle

2 orphans hold 239 MB and 1.0 cores. 'reaperd reap' ends them; 'reaperd explain PID' shows the proof.
The update of CLI 80 has been idle for 11m. That it hangs is a suspicion, not a proof.
  Its program still holds es\nbuild (84), a likely cause.
  'reaperd interrupt 80' cancels it cleanly.
`, "'", "`")
	if out.String() != want {
		t.Errorf("got\n%s", out.String())
	}
}
