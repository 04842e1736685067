//go:build linux && root

package fleet

import (
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/state/history"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/test/internal/harness"
)

// madeUpHost builds a status for the page.
type madeUpHost struct{ *report.Status }

func newHost() madeUpHost {
	now := time.Now()
	return madeUpHost{Status: &report.Status{
		Time:   now,
		Daemon: &report.Daemon{PID: 7, UID: 1000, Version: "1.2.3", Started: now, IntervalSeconds: 5, Healthy: true},
	}}
}

// addRun adds a crashed run of the project's stack dev, in a folder of its own. The pointer lasts until the next run is added.
func (h madeUpHost) addRun(project string) *report.Run {
	id := strconv.Itoa(len(h.Runs))
	h.Runs = append(h.Runs, report.Run{
		ID: id, State: report.RunCrashed, Tool: "pulumi", Project: project, Stack: "dev", UID: 1000, User: "ci",
		Directory: "/srv/job" + id, Ended: h.Time.Add(-3 * time.Minute),
	})
	return &h.Runs[len(h.Runs)-1]
}

// addOrphan adds a run with one process. The pids count up from 100.
func (h madeUpHost) addOrphan(project string, megabytes uint64) *report.Process {
	subject := report.Subject{
		PID: 100 + len(h.Processes), PPID: 1, Run: h.addRun(project).ID, Rule: "pulumi-node-program", What: "node program",
		UID: 1000, User: "ci", MemoryBytes: megabytes * 1e6,
	}
	h.Processes = append(h.Processes, report.Process{Subject: subject, Verdict: "orphaned", Reason: "its engine is gone", Action: "terminate"})
	return &h.Processes[len(h.Processes)-1]
}

// addTestWorker adds a process of a pack that only reports.
func (h madeUpHost) addTestWorker(verdict string) *report.Process {
	h.Processes = append(h.Processes, report.Process{
		Subject: report.Subject{PID: 100 + len(h.Processes), Rule: "jest-worker", What: "Jest worker", UID: 1000, MemoryBytes: 300e6},
		Verdict: verdict, Pack: "test-workers", Advisory: true, Action: "report",
	})
	return &h.Processes[len(h.Processes)-1]
}

// setHistory passes the actions through a real history, which keeps as many of them as a daemon does.
func (h madeUpHost) setHistory(t *testing.T, actions ...report.Action) {
	dir := t.TempDir()
	writer := history.Open(dir)
	for _, action := range actions {
		check(t, writer.Append(action))
	}
	follower := history.Follow(dir, 50)
	_, err := follower.Update()
	check(t, err)
	recent := follower.Recent()
	h.Recent = recent.Newest
	h.RecentTotal = recent.Total
	h.RecentTallies = recent.Tallies
}

// stagedPage is a browser whose status the test makes up.
type stagedPage struct {
	browser
	status *atomic.Pointer[report.Status]
}

var hostsShown atomic.Int32

// show returns once the page has drawn the status. It tells by the host's name, which is new each time.
func (p stagedPage) show(h madeUpHost) {
	p.t.Helper()
	h.Daemon.Host = fmt.Sprintf("host-%d-x", hostsShown.Add(1))
	p.status.Store(h.Status)
	// The page takes this as a reason to refresh at once.
	evaluate[bool](p.browser, `document.dispatchEvent(new Event("visibilitychange"))`)
	p.waitFor("#host", h.Daemon.Host)
}

// texts lists what the elements that the selector finds hold.
func (b browser) texts(selector string) string {
	b.t.Helper()
	return evaluate[string](b, "[...document.querySelectorAll(`"+selector+"`)].map((found) => found.textContent).join(' ')")
}

const stackTitles = "#orphans .stack > summary > strong"

func stackOf(title string) string { return `.stack[data-key$=" ` + title + `"]` }

func (b browser) isOpen(selector string) bool {
	b.t.Helper()
	return evaluate[bool](b, "document.querySelector(`"+selector+"`).open")
}

func (b browser) expect(what, got, want string) {
	b.t.Helper()
	if got != want {
		b.t.Errorf("%s: got %q, want %q; the page shows:\n%s", what, got, want, b.text("body"))
	}
}

// The cases share one browser, which takes longer to start than they take to run.
func TestThePageInEachSituation(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	var status atomic.Pointer[report.Status]
	status.Store(newHost().Status)
	address, _ := serve(t, w, &status)
	b := browse(t, w, address)
	for name, situation := range map[string]func(stagedPage){
		"order":          orderResumesOnceThePersonStops,
		"test worker":    reportedOrphansAreRankedWithTheRest,
		"protected":      protectedRunsOfAStackShareACard,
		"advice":         adviceFitsTheFileOfConfigInit,
		"long history":   figuresHoldBeyondTheLimitOfActions,
		"growing stack":  aGrowingStackFoldsUnlessItWasOpened,
		"failed reload":  aProblemShowsInBadgeTileAndTab,
		"six to recover": countsOfRecoveryAgree,
		"recovery":       recoverySaysWhyAndFollowsAnUnlock,
		"unreadable":     anUnreadableProcessCannotBeJudged,
		"filter":         theFilterFindsReasonsAndKeepsFolds,
		"tiles":          tilesLeadToTheirSections,
		"interrupt":      anInterruptIsToldAsSuchWithItsTime,
		"phone":          targetsFitAFinger,
	} {
		t.Run(name, func(t *testing.T) {
			page := stagedPage{browser: browser{t: t, tab: b.tab}, status: &status}
			page.do(chromedp.Navigate(address))
			page.look(1280, "light")
			situation(page)
			page.saveIfAsked(strings.ReplaceAll(name, " ", "-"))
		})
	}
}

func orderResumesOnceThePersonStops(p stagedPage) {
	twoStacks := func(sizeOfB uint64) madeUpHost {
		h := newHost()
		h.addOrphan("a", 50)
		h.addOrphan("b", sizeOfB)
		return h
	}
	p.look(360, "light")
	p.show(twoStacks(10))
	p.do(chromedp.Click(stackOf("a/dev") + " > summary"))
	// The pointer moves for as long as the test needs, however slow the machine is.
	evaluate[bool](p.browser, `scrollBy(0, 40), (window.moving = setInterval(() => dispatchEvent(new Event("pointermove")), 20)), true`)
	p.show(twoStacks(900))
	p.expect("the order while the pointer moves", p.texts(stackTitles), "a/dev b/dev")
	p.waitFor("#held", "paused")

	evaluate[bool](p.browser, "clearInterval(window.moving), true")
	p.eventually("the largest stack to come first", func() bool { return p.texts(stackTitles) == "b/dev a/dev" })
	p.expect("the hint", p.text("#held"), "")
	p.assert("a page that is still scrolled, with the focus where it was", `scrollY > 0 && document.activeElement.matches("summary")`)
}

func reportedOrphansAreRankedWithTheRest(p stagedPage) {
	h := newHost()
	h.addOrphan("small", 20)
	h.addOrphan("large", 800)
	h.addTestWorker("orphaned")
	p.show(h)
	p.expect("the order", p.texts(stackTitles), "large/dev test-workers small/dev")
}

func protectedRunsOfAStackShareACard(p stagedPage) {
	h := newHost()
	for range 30 {
		h.addOrphan("shop", 100).Verdict = "protected"
	}
	h.addOrphan("blog", 20)
	p.show(h)
	p.waitFor("#attention .stack", "shop/dev", "left alone", "30 deploys", "3.0 GB")
	p.assert("the orphans on the first screen", `document.querySelector("#orphans .stack").getBoundingClientRect().top < innerHeight`)
	p.do(chromedp.Click("#attention summary"))
	p.waitFor(rowOf(129), "protected")
}

func adviceFitsTheFileOfConfigInit(p stagedPage) {
	h := newHost()
	provider := h.addOrphan("net", 50)
	provider.Action = "report"
	provider.Advice = "rules: [{name: terraform-provider, action: terminate}]"
	provider.AdviceKind = policy.AdviceSetting
	p.show(h)
	if _, err := policy.Parse([]byte(config.Example+p.text("#orphans code")+"\n"), nil); err != nil {
		p.t.Errorf("with the offered line added: %v", err)
	}
	p.expect("what there is to paste", p.texts("#orphans code"), provider.Advice+" kill -HUP 7")
}

func figuresHoldBeyondTheLimitOfActions(p stagedPage) {
	var actions []report.Action
	for i := range 105 {
		run := strconv.Itoa(i / 35)
		actions = append(actions, report.Action{
			Subject: report.Subject{PID: 100 + i, Run: run, Project: "app" + run, Stack: "dev", MemoryBytes: 10e6},
			Time:    time.Now(), Action: "terminate", Outcome: report.Ended, Signal: "SIGTERM",
		})
	}
	h := newHost()
	h.setHistory(p.t, actions...)
	p.show(h)
	p.expect("the runs' figures", p.texts("#recent .totals"), "35 ended, freed 350 MB 35 ended, freed 350 MB")
	p.waitFor("#recent", "Ended 105 processes", "15 of its 35", "50 of 105")
	for _, words := range []string{"app1", "app0"} {
		p.filter(words)
		p.waitFor("#recent", "50 of 105")
	}
	p.waitFor("#sections", "Nothing matches")
}

func aGrowingStackFoldsUnlessItWasOpened(p stagedPage) {
	withRuns := func(each int) madeUpHost {
		h := newHost()
		for range each {
			h.addOrphan("opened", 20)
			h.addOrphan("untouched", 10)
		}
		return h
	}
	p.show(withRuns(1))
	for _, isOpen := range []bool{false, true} {
		p.do(chromedp.Click(stackOf("opened/dev") + " > summary"))
		p.eventually("the stack to follow the click", func() bool { return (p.texts(rowOf(100)) != "") == isOpen })
	}
	p.assert("a small stack to be open", "document.querySelector(`"+stackOf("untouched/dev")+"`).open")
	p.show(withRuns(25))
	p.eventually("the untouched stack to fold", func() bool { return !p.isOpen(stackOf("untouched/dev")) })
	p.assert("the opened stack to stay open", "document.querySelector(`"+stackOf("opened/dev")+"`).open")
}

func aProblemShowsInBadgeTileAndTab(p stagedPage) {
	h := newHost()
	h.Daemon.Problems = []string{"reload failed; keeping the old config: line 3: unknown key"}
	p.show(h)
	p.waitFor("#health .warn", "1 problem")
	p.waitFor(`.tile[href="#attention"] .warn`, "1")
	p.waitFor("#attention", "line 3: unknown key")
	p.assert("the problem in the tab", `document.title.startsWith("(1) Problem")`)
}

func countsOfRecoveryAgree(p stagedPage) {
	h := newHost()
	for i := range 39 {
		h.addOrphan(fmt.Sprint("app", i%6), 10)
		h.Runs[i].NeedsRecovery = true
		h.Runs[i].Damage = &report.Damage{Run: strconv.Itoa(i % 6), Summary: "The stack is locked.", Lock: report.LockStale}
	}
	p.show(h)
	p.expect("the tile", p.text(`.tile[href="#attention"] strong`), "6")
	p.assert("the same count in the tab", `document.title.startsWith("(6) ")`)
	p.waitFor("#attention", "(6)", "6 stacks", "app5/dev")
	p.do(chromedp.Click("#attention summary"))
	p.waitFor("#attention", "The stack is locked.")
	p.expect("the stacks", p.texts("#attention .run strong"), "app0/dev app1/dev app2/dev app3/dev app4/dev app5/dev")
}

func recoverySaysWhyAndFollowsAnUnlock(p stagedPage) {
	withDamage := func(damage report.Damage) madeUpHost {
		damage.PendingOperations = 2
		damage.Pending = []report.Operation{{Operation: "creating", Type: "aws:s3:Bucket", Name: "<b>assets"}}
		h := newHost()
		run := h.addRun("shop")
		run.NeedsRecovery = true
		run.Damage = &damage
		return h
	}
	locked := withDamage(report.Damage{Summary: "The stack is locked by a deploy that has died.", Lock: report.LockStale, Unlockable: true})
	p.show(locked)
	p.waitFor("#attention", "locked by a deploy that has died", "creating aws:s3:Bucket <b>assets and 1 more", locked.Runs[0].Ended.Format("15:04"), "3m")
	p.expect("the commands", p.texts("#attention code"), "reaperd unlock shop/dev reaperd recover shop/dev")

	p.show(withDamage(report.Damage{Summary: "The stack is not locked.", Lock: report.LockNone}))
	p.waitFor("#attention", "is not locked", "aws:s3:Bucket")
	p.expect("the badge after the unlock", p.text("#attention .badge"), "needs recovery")
	p.expect("the commands after the unlock", p.texts("#attention code"), "reaperd recover shop/dev")
}

func anUnreadableProcessCannotBeJudged(p stagedPage) {
	h := newHost()
	worker := h.addTestWorker("unknown")
	worker.UID = 1001
	worker.Reason = "its open files cannot be read"
	p.show(h)
	p.waitFor(`.tile[href="#unjudged"] strong`, "1")
	p.waitFor("#unjudged .run", "cannot be judged", worker.Reason)
	p.assert("no claim that it is well", `!/not orphaned|healthy/i.test(document.querySelector("main").innerText) && !document.querySelector("#sections .good")`)
}

func theFilterFindsReasonsAndKeepsFolds(p stagedPage) {
	h := newHost()
	h.addOrphan("opened", 900)
	odd := h.addOrphan("odd", 500)
	odd.Descendant = true
	odd.Depth = 1 // Only a child below an orphan shows its own reason.
	odd.Reason = "its terminal has gone"
	for range 20 {
		h.addOrphan("many", 1)
	}
	p.show(h)
	p.do(chromedp.Click(stackOf("opened/dev") + " > summary"))
	p.filter("terminal")
	p.waitFor(rowOf(101), "its terminal has gone")
	p.expect("the stacks that match", p.texts(stackTitles), "odd/dev")
	p.filter("")
	p.expect("the open stacks afterwards", p.texts("#orphans .stack[open] > summary > strong"), "opened/dev")
}

func tilesLeadToTheirSections(p stagedPage) {
	const misleading = `[...document.querySelectorAll(".tile[href]")].some((tile) => !document.querySelector(tile.hash))`
	p.show(newHost())
	p.assert("no link to a section that is absent", "!"+misleading)

	p.show(madeUpHost{Status: crowdedHost()})
	for label, heading := range map[string]string{
		"Need a person": "Needs a person", "Orphans": "Orphans", "Running": "Running", "Cannot be judged": "Cannot be judged",
	} {
		p.filter("nowhere")
		evaluate[bool](p.browser, fmt.Sprintf(`[...document.querySelectorAll(".tile")].find((tile) => tile.firstChild.textContent === %q).click(), true`, label))
		p.waitFor(":target h2", heading)
	}
}

func anInterruptIsToldAsSuchWithItsTime(p stagedPage) {
	interrupt := report.Action{
		Subject: report.Subject{PID: 100, Run: "0", Executable: "pulumi", Project: "api", Stack: "dev"},
		Time:    time.Now().Add(-5 * time.Minute), Action: "interrupt", Outcome: report.Sent, Signal: "SIGINT",
	}
	h := newHost()
	h.setHistory(p.t, interrupt)
	p.show(h)
	p.waitFor("#recent", "Interrupted 1 deploy", "1 interrupted", interrupt.Time.Format(time.TimeOnly))
	p.assert("no word of a failure", `!document.body.innerText.includes("No process was ended")`)
}

func targetsFitAFinger(p stagedPage) {
	p.look(360, "light")
	p.show(madeUpHost{Status: crowdedHost()})
	small := evaluate[[]string](p.browser, `[...document.querySelectorAll("a, button, input, summary")]
		.filter((target) => target.checkVisibility() && Math.min(target.offsetWidth, target.offsetHeight) < 44)
		.map((target) => target.outerHTML)`)
	if len(small) > 0 {
		p.t.Errorf("under 44 pixels: %q", small)
	}
}
