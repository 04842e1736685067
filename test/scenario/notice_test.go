package scenario

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/daemon/notice"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

const noticeCount = "reaperd_notices_total"

// loneWorld is for a test that must run alone: a daemon tells of other tests' runs too, and would sum them up with its own.
func loneWorld(t *testing.T) *h.World { return h.New(t) }

// notifyToFile configures a command that collects the notices. Its result returns those about the World's own folder.
func notifyToFile(w *h.World, yaml ...string) (notices func() []notice.Notice) {
	w.Configure(append(yaml, fmt.Sprintf("notify: {desktop: false, command: [tee, -a, %q]}", w.Path("notices")))...)
	return func() (own []notice.Notice) {
		content, _ := os.ReadFile(w.Path("notices"))
		for line := range strings.Lines(string(content)) {
			var n notice.Notice
			if json.Unmarshal([]byte(line), &n) == nil && (n.Directory == "" || strings.HasPrefix(n.Directory, w.Dir)) {
				own = append(own, n)
			}
		}
		return own
	}
}

func TestACrashIsOneNoticeThatPointsToRecover(t *testing.T) {
	w := loneWorld(t)
	notices := notifyToFile(w, "rules: [{name: pulumi-provider, grace: 3s}]")
	u, _, _ := crashLocked(w, h.EngineOfOldHost)
	d := w.StartDaemon()
	u.WaitGone()
	d.WaitMetric(4, reaped)
	d.Shutdown() // which sends whatever still waits
	got := notices()
	if len(got) != 1 || got[0].Event != notice.Cleaned || got[0].Project != "shop" || got[0].Stack != "dev" || !strings.Contains(got[0].Text, pointer) {
		t.Errorf("got %+v", got)
	}
	assertContains(t, fmt.Sprint(got), "crashed, and the stack is still locked")
}

func TestAStallAndAnAbandonedDeployAreTold(t *testing.T) {
	w := loneWorld(t)
	notices := notifyToFile(w, "stalled: {after: 1s}")
	w.StartSSTDeploy(nil).SST.Kill()
	w.StartDaemon()
	w.Eventually("two notices", func() bool { return len(notices()) == 2 })
	assertContains(t, fmt.Sprint(notices()), "is abandoned", "no progress", w.Path("app"), pointer)
}

func TestAMissingNotifierIsLoggedAndCounted(t *testing.T) {
	w := parallelWorld(t)
	w.Configure("notify: {desktop: false, command: [/missing/notifier]}")
	d := w.StartDaemon()
	w.StartOrphan(h.Spec{}).WaitGone()
	d.WaitLog("cannot send a notice", "/missing/notifier")
	if d.Metric(noticeCount, label("via", "command"), label("outcome", "failed")) == 0 || !d.Status().Daemon.Healthy {
		t.Error("the failure is not counted, or made the daemon unhealthy")
	}
	assertContains(t, w.Expect(1, "doctor", "--test-notice").Stdout, "cannot send to the command")
}

func TestDoctorSendsATestNoticeOnlyWhenAsked(t *testing.T) {
	w := parallelWorld(t)
	notices := notifyToFile(w)
	w.Run("doctor")
	assertContains(t, w.Run("doctor", "--test-notice").Stdout, "sent a test notice to the command")
	if got := notices(); len(got) != 1 || got[0].Event != notice.Test {
		t.Errorf("got %+v", got)
	}
}

func TestAHungNotifierEndsWithItsChildren(t *testing.T) {
	w := parallelWorld(t)
	// Job control gives the second child a process group of its own, and its parent then exits.
	const script = `sleep 600 & echo $! >>"$0"; (set -m; sleep 600 & echo $! >>"$0"); echo $$ >>"$0"; wait`
	pids := w.Path("pids")
	must(t, os.WriteFile(pids, nil, 0o600))
	w.Configure(fmt.Sprintf("notify: {desktop: false, command: [bash, -c, %q, %q]}", script, pids))
	bystander := w.Start(h.Spec{Argv: []string{"bystander"}})
	d := w.StartDaemon()
	w.StartOrphan(h.Spec{})
	w.Eventually("the script to hang", func() bool { return strings.Count(readFile(t, pids), "\n") == 3 })
	var started []*h.Process
	for _, word := range strings.Fields(readFile(t, pids)) {
		pid, err := strconv.Atoi(word)
		must(t, err)
		started = append(started, w.Track(pid, "a process of the script"))
	}
	d.Shutdown() // which runs out of patience sooner than a notice does
	for _, p := range started {
		p.WaitGone()
	}
	bystander.AssertUntouched()
}
