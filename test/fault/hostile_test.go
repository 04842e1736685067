//go:build linux && root

package fault

import (
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

const forgedLine = "FORGED"

// assertPlain checks that a process's text has reached an output as text, and has not swamped it.
func assertPlain(t *testing.T, where, output string) {
	t.Helper()
	isControl := func(r rune) bool { return r != '\n' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) }
	switch {
	case len(output) > 100<<10:
		t.Errorf("%s is %d bytes long", where, len(output))
	case !utf8.ValidString(output), strings.ContainsFunc(output, isControl), strings.Contains(output, "\n"+forgedLine):
		t.Errorf("%s holds invalid UTF-8, a control character or a forged line: %q", where, output)
	}
}

func TestHostileText(t *testing.T) {
	// The kernel keeps 15 bytes of a name.
	each(t, map[string]string{
		"invalid UTF-8":                "\xff\xc3(\xed\xa0\x80",
		"escapes":                      "\x1b[2J\a\u009b\u202e\r",
		"a newline":                    "a\n" + forgedLine,
		"a forged state and parent":    "a) S 1 1 1 0 (",
		"a forged zombie":              ") Z 1 ",
		"a forged line in status":      "\nUid:\t0\t0\t0\t0",
		"nothing but parentheses":      "))) (((",
		"a name as long as a file's":   strings.Repeat("é", 120),
		"format verbs and backslashes": `%s%n\"\`,
	}, func(t *testing.T, w *h.World, text string) {
		argv := append(programArgv(), text)
		argv[slices.Index(argv, "--project")+1], argv[slices.Index(argv, "--stack")+1] = text, text
		orphan := w.StartOrphan(h.Spec{UID: mallory, Argv: argv, Dir: w.Path(text), Env: []string{"A=" + text}})
		child := orphan.Start(h.Spec{Argv: []string{text}})
		// A reader that the name misleads would take the parent for dead, or its child for adopted.
		parent := w.Start(h.Spec{UID: mallory, Argv: []string{text}, Session: true})
		byHand := parent.Start(h.Spec{Argv: programArgv(), Streams: h.OutputPipes})

		status := w.Scan()
		if got := child.In(status); !got.Descendant || got.Run != orphan.In(status).Run || got.PPID != orphan.PID || got.UID != mallory {
			t.Errorf("%q was misread: %+v", text, got)
		}
		for _, args := range [][]string{{"scan"}, {"explain", child.Arg()}, {"explain", orphan.Arg()}, {"explain", byHand.Arg()}} {
			assertPlain(t, args[0], w.Expect(0, args...).Stdout)
		}
		d := w.StartDaemon()
		assertTerminated(orphan, child)
		d.WaitVerdict(byHand, "live")
		assertWorking(t, w, d, parent, byHand)
		assertMetric(t, d, 0, scanErrors)
		assertPlain(t, "the log", d.Log())
		assertPlain(t, "history", w.Expect(0, "history").Stdout)
		w.WaitAction(child, report.Ended)
	})
}

func TestMegabyteOfArguments(t *testing.T) {
	// One argument can have 128 kB.
	huge := slices.Repeat([]string{"--title=" + strings.Repeat("x", 110<<10)}, 10)
	each(t, map[string]func([]string) []string{
		"before the script": func(argv []string) []string { return slices.Insert(argv, 1, huge...) },
		"after it":          func(argv []string) []string { return append(argv, huge...) },
		"in tiny pieces":    func(argv []string) []string { return append(argv, slices.Repeat([]string{"--a=b.c.d"}, 105000)...) },
		"in the fields that are shown": func(argv []string) []string {
			argv[slices.Index(argv, "--project")+1], argv[slices.Index(argv, "--stack")+1] = huge[0][2:], huge[0][2:]
			argv[1] = "/" + huge[0] + argv[1]
			return append(argv, huge[3:]...)
		},
	}, func(t *testing.T, w *h.World, inflate func([]string) []string) {
		live := w.StartUpdate(h.UpdateSpec{Rewrite: inflate})
		live.Crash(h.Host)
		orphan := w.StartOrphan(h.Spec{Argv: inflate(programArgv())})
		assertPlain(t, "scan", w.Expect(0, "scan").Stdout)
		assertPlain(t, "explain", w.Expect(0, "explain", orphan.Arg()).Stdout)
		d := w.StartDaemon()
		assertTerminated(orphan)
		d.WaitVerdict(live.Program, "live")
		assertWorking(t, w, d, live.Members()...)
		_, status := d.Get("/status")
		assertPlain(t, "/status", status)
		assertPlain(t, "the log", d.Log())
	})
}
