package report

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func TestAViewerGetsTheirOwnRunsAndCountsOfTheRest(t *testing.T) {
	const alice, bob = 1000, 1001
	ofAlice := Subject{UID: alice, Run: "a", Project: "mine"}
	ofBob := Subject{UID: bob, Run: "b", Project: "secret"}
	aliceInBobsRun := Subject{UID: alice, Run: "b", Project: "secret"}
	rootInAlicesRun := Subject{UID: 0, Run: "a", Directory: "/root/secret"}
	status := &Status{
		Runs:    []Run{{ID: "a", UID: alice, Project: "mine"}, {ID: "b", UID: bob, Project: "secret", NeedsRecovery: true}},
		Updates: []Update{{Subject: ofAlice}, {Subject: ofBob, Verdict: "stalled"}},
		Processes: []Process{
			{Subject: ofAlice}, {Subject: ofBob, Verdict: "orphaned"}, {Subject: aliceInBobsRun}, {Subject: rootInAlicesRun, Verdict: "unknown"},
		},
		Recent: []Action{{Subject: ofBob}}, RecentTotal: 70,
		RecentByUser: map[uint32]RecentActions{
			alice: {Newest: []Action{{Subject: ofAlice}}, Total: 1},
			0:     {Newest: []Action{{Subject: rootInAlicesRun}}, Total: 1},
		},
		Daemon: &Daemon{Config: "/home/bob/secret.yaml", Problems: []string{"reload failed: secret"}, ProblemHeadlines: []string{"reload failed"}},
	}
	viewerUID := uint32(alice)
	for viewer, want := range map[Viewer]Others{
		{Known: true, UID: alice}: {
			ViewerUID: &viewerUID, Runs: 1, NeedingRecovery: 1, Updates: 1, Stalled: 1, Processes: 3, Orphans: 1, Unknown: 1, Actions: 69,
		},
		// Its UID is zero, and yet it is not root.
		{}: {Runs: 2, NeedingRecovery: 1, Updates: 2, Stalled: 1, Processes: 4, Orphans: 1, Unknown: 1, Actions: 70},
	} {
		shown := status.For(viewer)
		if !reflect.DeepEqual(*shown.Others, want) {
			t.Errorf("%+v: got the counts %+v, want %+v", viewer, *shown.Others, want)
		}
		text, err := json.Marshal(shown)
		if err != nil || strings.Contains(string(text), "secret") || !strings.Contains(string(text), "reload failed") {
			t.Errorf("%+v: %v: %s", viewer, err, text)
		}
		// Her run, her update, her process and her action.
		if own := strings.Count(string(text), "mine"); viewer.Known && own != 4 || !viewer.Known && own != 0 {
			t.Errorf("%+v sees Alice's project %d times: %s", viewer, own, text)
		}
	}
	if all := status.For(Viewer{SeesAll: true}); len(all.Processes) != 4 || all.Others != nil || all.Daemon.Config == "" {
		t.Errorf("the whole status has changed: %+v", all)
	}
}
