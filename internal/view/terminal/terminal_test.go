package terminal

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/mattn/go-runewidth"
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

func TestATableFitsEveryWidthAndLosesNoProse(t *testing.T) {
	const prose = "adopted by pid 1; nothing listens on engine :59916 or 監視 :59921 /a/very/long/path/without/any/space/in/it"
	for width := 40; width < 200; width++ {
		table := Table{Indent: "  ", Optional: []int{2}}
		table.Row("PID", "WHAT", "AGE", "WHY")
		table.Row("4194304", strings.Repeat("界", 40), "3d4h", prose)
		var out strings.Builder
		p := NewPrinter(&out)
		p.Width = width
		p.Table(&table)
		for line := range strings.Lines(out.String()) {
			if runewidth.StringWidth(line) > width {
				t.Fatalf("wider than %d:\n%s", width, out.String())
			}
		}
		if joined := strings.Join(strings.Fields(out.String()), ""); !strings.Contains(joined, "4194304") ||
			!strings.HasSuffix(joined, strings.ReplaceAll(prose, " ", "")) {
			t.Fatalf("at %d something is lost:\n%s", width, out.String())
		}
	}
}

func TestAWholeSpanIsNeverBroken(t *testing.T) {
	var out strings.Builder
	p := NewPrinter(&out)
	p.Width = 16
	p.Flow("", " ", Span{Text: "To cancel it, run this:"}, Span{Text: "reaperd interrupt 81220", Whole: true})
	if want := "To cancel it,\n  run this:\n  reaperd interrupt 81220\n"; out.String() != want {
		t.Errorf("got %q", out.String())
	}
}

func TestRedrawKeepsToTheScreen(t *testing.T) {
	var out strings.Builder
	p := NewPrinter(&out)
	p.height = 5
	p.Redraw(func(p *Printer) {
		for i := range 10 {
			p.Linef("row %d", i)
		}
	})
	if got := out.String(); strings.Count(got, "\n") != 4 || !strings.Contains(got, "row 2") || !strings.Contains(got, "7 more lines") {
		t.Errorf("got %q", got)
	}
}
