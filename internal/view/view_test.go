package view

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy"
)

var rewrite = flag.Bool("rewrite", false, "rewrite the files in testdata")

var (
	now    = time.Date(2026, 3, 2, 10, 0, 0, 0, time.UTC)
	reader = Reader{Now: now, UID: 1000, Home: "/home/me"}
)

const proof = "adopted by pid 1; nothing listens on engine :59916"

func subject(run string, pid, ppid int, what string, megabytes uint64) report.Subject {
	s := report.Subject{
		Run: run, PID: pid, PPID: ppid, Rule: "a-rule", What: what, Executable: what, UID: 1000, User: "me",
		AgeSeconds: 240, MemoryBytes: megabytes * 1e6,
	}
	s.Descendant = what == "esbuild" || what == "pulumi" || what == "MainThread"
	return s
}

func orphan(s report.Subject, reason string) report.Process {
	p := report.Process{Subject: s, Verdict: "orphaned", Reason: reason, Action: "terminate", Pack: "pulumi", GraceSeconds: 10}
	if reason == proof {
		p.Addresses = map[string]string{"engine": "127.0.0.1:59916"}
	}
	return p
}

func newRun(name, state string) report.Run {
	project, stack, _ := strings.Cut(name, "/")
	run := report.Run{ID: name, State: state, Tool: "pulumi", Project: project, Stack: stack, Directory: "/home/me/src/" + project, UID: 1000, User: "me"}
	if state != report.RunRunning {
		run.Ended = now.Add(-3 * time.Minute)
	}
	return run
}

func addUpdate(status *report.Status, name string, pid int, u report.Update) {
	u.Subject, u.Operation = subject(name, pid, 500, "pulumi", 99), "up"
	status.Runs, status.Updates = append(status.Runs, newRun(name, report.RunRunning)), append(status.Updates, u)
	status.Processes = append(status.Processes,
		report.Process{Subject: subject(name, pid+1, pid, "node program", 160), Verdict: u.Verdict, Reason: "its parent is alive", Update: pid, Pack: "pulumi"})
}

// everything has one run of each kind, in no useful order.
func everything() *report.Status {
	status := &report.Status{Time: now, Daemon: &report.Daemon{Host: "build-7", PID: 77, UID: 1000, Healthy: true}}
	addUpdate(status, "billing/prod", 100, report.Update{Verdict: "live"})
	addUpdate(status, "docs/dev", 110, report.Update{Verdict: "live", AtPrompt: true, IdleSeconds: 7200})
	addUpdate(status, "site/pr-4", 120, report.Update{Verdict: "live", Abandoned: "sst is gone, so its state will not be saved",
		NotInterruptible: "the protect entry {stack: pr-*} selects it"})
	addUpdate(status, "api/staging", 130, report.Update{Verdict: "stalled", IdleSeconds: 660, Interruptible: true,
		Reason: "the program has waited 11m for sst, which is idle", Holding: []report.Child{{PID: 139, Executable: "blameless"}},
		Owner: &report.Child{PID: 500, Executable: "sst"}})
	addUpdate(status, "db/dev", 140, report.Update{Verdict: "live", Interrupted: true, InterruptedAt: now.Add(-5 * time.Minute)})

	locked, gone := newRun("shop/dev", report.RunCrashed), newRun("blog/dev", report.RunCrashed)
	locked.NeedsRecovery, gone.NeedsRecovery = true, true
	status.Runs = append(status.Runs, locked, gone, newRun("big/dev", report.RunCrashed), newRun("shop/prod", report.RunCrashed),
		newRun("tools/dev", report.RunEnded))
	program, child := orphan(subject("shop/dev", 200, 1, "node program", 227), proof), orphan(subject("shop/dev", 201, 200, "esbuild", 12), "child of 200")
	program.CPUCores = .99
	program.Countdown = &report.Countdown{Phase: report.PhaseGrace, RemainingSeconds: 8}
	child.Countdown = program.Countdown
	child.Depth = 1
	server := orphan(subject("", 300, 1, "mcp server", 80), "adopted by pid 1; its client's pipes are closed")
	server.Pack, server.Advisory, server.Action, server.Listens = "mcp", true, "report", []uint16{3000}
	server.Advice, server.AdviceKind = "packs: {mcp: terminate}", policy.AdviceSetting
	server.Countdown = program.Countdown
	status.Processes = append(status.Processes, program, child, server,
		orphan(subject("big/dev", 210, 1, "provider", 900), proof),
		report.Process{Subject: subject("shop/prod", 220, 1, "node program", 90), Verdict: "protected", Guard: "protect",
			Reason: "the protect entry {stack: prod*} selects it", Advice: "narrow or remove that entry"},
		report.Process{Subject: subject("tools/dev", 230, 1, "MainThread", 30), Verdict: "live", Reason: "its run has ended"})
	for pid := 400; pid < 500; pid++ {
		status.Processes = append(status.Processes, report.Process{Subject: subject("", pid, 9, "tsserver", 50), Verdict: "live", Pack: "language-servers"})
	}
	return status
}

func printed(width int, write func(*terminal.Printer)) string {
	var out strings.Builder
	p := terminal.NewPrinter(&out)
	if width > 0 {
		p.Width = width
	}
	write(p)
	return out.String()
}

func statusText(r Reader, status *report.Status) string {
	return printed(0, func(p *terminal.Printer) { r.PrintStatus(p, status) })
}

func assertGolden(t *testing.T, name, got string) {
	t.Helper()
	if *rewrite {
		if err := os.WriteFile("testdata/"+name, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := os.ReadFile("testdata/" + name); err != nil || got != string(want) {
		t.Errorf("not as in %s (%v):\n%s", name, err, got)
	}
}

// assertSays takes a part that starts with ! as one that must be absent.
func assertSays(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if part, absent := strings.CutPrefix(part, "!"); strings.Contains(text, part) == absent {
			t.Errorf("%q should be there: %t\n%s", part, !absent, text)
		}
	}
}

func TestEveryKindOfRunFitsTheTerminal(t *testing.T) {
	for width := 50; width <= 130; width++ {
		text := printed(width, func(p *terminal.Printer) { reader.PrintStatus(p, everything()) })
		for line := range strings.Lines(text) {
			if runewidth.StringWidth(line) > width {
				t.Fatalf("wider than %d: %s", width, line)
			}
		}
		if width == 80 || width == 120 {
			assertGolden(t, fmt.Sprintf("status-%d.txt", width), text)
		}
	}
}

func TestAllListsEveryProcess(t *testing.T) {
	r, status := reader, everything()
	r.All = true
	if rows := regexp.MustCompile(`(?m)^  \d+ `).FindAllString(statusText(r, status), -1); len(rows) != len(status.Processes)+len(status.Updates) {
		t.Errorf("%d rows", len(rows))
	}
}

func TestALineToPasteIsSetApart(t *testing.T) {
	for kind, want := range map[policy.AdviceKind]string{policy.AdviceSetting: "the advice", policy.AdviceKill: "kill 7", policy.AdviceInWords: ""} {
		p := orphan(report.Subject{PID: 7}, proof)
		p.Advice, p.AdviceKind = "the advice", kind
		if note := adviceNote(&p); note.Command != want {
			t.Errorf("%q: %+v", kind, note)
		}
	}
}

func TestNothingIsAllCleanUnlessEverythingWasSeen(t *testing.T) {
	viewer := uint32(1000)
	for name, c := range map[string]struct {
		status report.Status
		clean  bool
	}{
		"a daemon with nothing":   {clean: true},
		"an unanswered question":  {status: report.Status{DaemonError: "it does not answer"}},
		"orphans of the daemon's": {status: report.Status{DaemonOrphans: 1}},
		"another user's orphan":   {status: report.Status{Others: &report.Others{ViewerUID: &viewer, Processes: 1, Orphans: 1}}},
		"an unknown viewer":       {status: report.Status{Others: &report.Others{}}},
	} {
		c.status.Daemon = &report.Daemon{Healthy: true}
		if note := reader.overview(&c.status).allClear(); (note.Tone == terminal.Good) != c.clean {
			t.Errorf("%s: %+v", name, note)
		}
	}
}

func TestOneKillNamesAllOfADevCommand(t *testing.T) {
	var tree []report.Process
	for pid := 7; pid < 10; pid++ {
		p := orphan(report.Subject{PID: pid}, proof)
		p.Advice, p.AdviceKind = fmt.Sprint("kill ", pid), policy.AdviceKill
		tree = append(tree, p)
	}
	if notes := reader.advice(tree, nil); len(notes) != 1 || notes[0].Command != "kill 7 8 9" {
		t.Errorf("%+v", notes)
	}
}

func TestOnlyAnotherUsersProcessIsPutDownToALackOfRoot(t *testing.T) {
	own := report.Process{Subject: subject("a/b", 7, 1, "node program", 1), Verdict: "unknown", Pack: "pulumi"}
	assertSays(t, statusText(reader, &report.Status{Processes: []report.Process{own}}), "reaperd explain 7", "!root", "!sudo")
	theirs := own
	theirs.UID++
	assertSays(t, statusText(reader, &report.Status{Processes: []report.Process{theirs}}), "needs root", "sudo reaperd explain 7")

	starting := &report.Status{}
	addUpdate(starting, "a/b", 7, report.Update{Verdict: "live"})
	starting.Processes[0].Verdict = "unknown"
	assertSays(t, statusText(reader, starting), "!judged", "!root")
}

func TestWhatOnlyTheSystemsDaemonWillEndIsNotCalledLeftAlone(t *testing.T) {
	p := report.Process{Subject: subject("a/b", 7, 1, "provider", 1), Verdict: "protected", Advice: "protect by folder", EndedBySystem: true}
	status := &report.Status{Runs: []report.Run{newRun("a/b", report.RunCrashed)}, Processes: []report.Process{p}, DaemonOrphans: 1}
	assertSays(t, statusText(reader, status), "daemon will end it", "!left alone", "!No orphaned", "!protect by folder")
}

func TestAllCleanClaimsNoMoreThanWasChecked(t *testing.T) {
	healthy := &report.Daemon{Healthy: true}
	assertSays(t, statusText(reader, &report.Status{Daemon: healthy}), "No orphaned processes found.", "!recover")
	remains := []report.Process{{Subject: subject("a/b", 7, 1, "esbuild", 1), Verdict: "live"}}
	for says, status := range map[string]*report.Status{
		"compiled yourself":               {},
		"No orphaned processes found.":    {Daemon: &report.Daemon{}},
		"3 processes could not be judged": {Daemon: healthy, Unreadable: 3},
		"reaperd recover":                 {Daemon: healthy, Runs: []report.Run{{ID: "a", Stack: "dev", NeedsRecovery: true}}},
		"leaves them alone":               {Daemon: healthy, Runs: []report.Run{newRun("a/b", report.RunEnded)}, Processes: remains},
	} {
		assertSays(t, statusText(reader, status), says)
		if note := reader.overview(status).allClear(); note.Tone == terminal.Good {
			t.Errorf("%s: %+v", says, note)
		}
	}
	filtered := reader
	filtered.Filtered, filtered.LeftOut = true, 2
	assertSays(t, statusText(filtered, &report.Status{Daemon: healthy}), "matches the filter", "2 other orphans")
}

func TestTheSuggestedReapEndsWhatIsShownByTheSamePolicy(t *testing.T) {
	status := everything()
	r := reader
	r.Filtered = true
	assertSays(t, statusText(r, status), ": reaperd reap 200 210\n")
	r.UID = 1001
	assertSays(t, statusText(r, status), ": sudo reaperd reap 200 210\n", "sudo reaperd interrupt 130\n")
	r.DryRun = true
	assertSays(t, statusText(r, status), "dry run", "!reaperd reap")

	r.Config = `/my "own" $(id) it's.yaml`
	words, err := exec.Command("sh", "-c", `reaperd() { printf '%s|' "$@"; }; `+r.command("reap")).Output()
	if want := "reap|--config|" + r.Config + "|"; err != nil || string(words) != want {
		t.Errorf("a shell reads it as %q, %v", words, err)
	}
}

func TestNamesStayOutOfCommandsAndControlCodesOffTheScreen(t *testing.T) {
	const name = "-rf \"'$(id)\x1b[2J\n\u202e"
	status := everything()
	for i := range status.Runs {
		status.Runs[i].Stack, status.Runs[i].Directory, status.Runs[i].User = name, "/"+name, fmt.Sprint(name, i)
	}
	text := statusText(reader, status)
	assertSays(t, text, `$(id)\x1b[2J\n\u202e`, "!\x1b", "!\u202e")

	var commands []string
	for _, section := range NewPage(status, now).Sections {
		notes := section.Notes
		for _, card := range section.Cards {
			for _, block := range card.Blocks {
				notes = append(notes, block.Notes...)
			}
		}
		for _, note := range notes {
			commands = append(commands, note.Command)
		}
	}
	slices.Sort(commands)
	if want := []string{"", "kill -HUP 77", "kill -INT 140", "packs: {mcp: terminate}", "reaperd interrupt 130", "reaperd reap", "reaperd recover"}; !slices.Equal(slices.Compact(commands), want) {
		t.Errorf("the commands are %q", commands)
	}
}

func TestReapSaysWhatItDidNotDoAndWhy(t *testing.T) {
	reaping := &report.Reaping{Status: *everything(), OutOfScope: 4}
	for _, s := range []report.Subject{reaping.Process(200).Subject, reaping.Process(201).Subject, subject("", 202, 200, "esbuild", 5)} {
		reaping.Actions = append(reaping.Actions, report.Action{Subject: s, Action: "terminate", Outcome: report.Ended, Proof: "the proof"})
	}
	reaping.Left = []report.Process{*reaping.Process(210), *reaping.Process(300)}
	reaping.Left[0].Reason, reaping.Left[1].Reason = "it has a grace of 10m; --now ends it", "its rule only reports"
	assertGolden(t, "reap.txt", printed(100, func(p *terminal.Printer) { reader.PrintReaping(p, reaping, Asked{PIDs: []int{200, 220, 101, 999}}) }))

	nothing := printed(0, func(p *terminal.Printer) { reader.PrintReaping(p, &report.Reaping{OutOfScope: 1}, Asked{Path: "/jbo"}) })
	assertSays(t, nothing, "--path /jbo selects no process", "1 other orphan is outside", "!recover")
}

func TestThePagePutsPeopleFirstAndThenTheLargestStack(t *testing.T) {
	status := everything()
	status.Recent, status.RecentTotal = []report.Action{{Subject: subject("a", 1, 1, "x", 70), Action: "terminate", Outcome: report.Ended}}, 132
	status.RecentTallies.All = report.Tally{Actions: 132, Ended: 132, FreedBytes: 900e6}
	page := NewPage(status, now)
	var outline []string
	for _, section := range page.Sections {
		outline = append(outline, section.Key+":")
		for _, card := range section.Cards {
			if card.Title == "" {
				outline = append(outline, card.Blocks[0].Title)
			} else {
				outline = append(outline, card.Title+" ("+card.Totals+")")
			}
		}
	}
	assertSays(t, strings.Join(outline, " "), "attention: api/staging db/dev site/pr-4 docs/dev blog/dev shop/dev shop/prod "+
		"orphans: big/dev (1 orphan, 900 MB) shop/dev (2 orphans, 239 MB and 1.0 cores) mcp (1 orphan, 80 MB) "+
		"left: tools/dev running: billing/prod recent:")
	assertSays(t, page.Tab, "build-7")
	assertSays(t, page.Sections[4].Notes[0].Text, "132 processes", "freed 900 MB")
	assertSays(t, page.Sections[4].Limit.Text, "1 of 132")
}

func TestThePagesCommandsNameAPolicyThatTheyWouldNotFind(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", "/home/me/.config")
	for _, c := range []struct {
		uid          int
		config, want string
	}{
		{1000, "/home/me/.config/reaperd/config.yaml", "reaperd reap"},
		{1000, "/srv/reaperd/config.yaml", "reaperd reap --config '/srv/reaperd/config.yaml'"},
		{0, "/etc/reaperd/config.yaml", "sudo reaperd reap"},
		{0, "/home/me/.config/reaperd/config.yaml", "sudo reaperd reap --config '/home/me/.config/reaperd/config.yaml'"},
	} {
		status := everything()
		status.Daemon.UID, status.Daemon.Config = c.uid, c.config
		if got := NewPage(status, now).Sections[1].Notes[0].Command; got != c.want {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

func TestThePageNamesAStackInACommandOnlyIfTheNameIsPlain(t *testing.T) {
	for stack, want := range map[string]string{"pr-4.1": "reaperd recover shop/pr-4.1", "$(id)": "reaperd recover", "a b": "reaperd recover", "": "reaperd recover"} {
		run := newRun("shop/"+stack, report.RunCrashed)
		if got := reader.recoveryBlock(&run).Notes[0].Command; got != want {
			t.Errorf("%q: %s", stack, got)
		}
	}
}

func TestAProcessThatCannotBeJudgedIsNotCalledHealthy(t *testing.T) {
	unread := report.Process{Subject: subject("", 7, 1, "jest worker", 300), Verdict: "unknown", Pack: "test-workers", Advisory: true}
	assertSays(t, statusText(reader, &report.Status{Processes: []report.Process{unread}}), "cannot be judged: test-workers (1)", "!Healthy")
}
