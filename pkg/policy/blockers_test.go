package policy

import (
	"testing"

	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// askForPassword stops the provider's group, as the kernel does when its child turns to the terminal.
func (w *watched) askForPassword() *row {
	sudo := w.spawn(w.provider, "sudo", "true").as(rootUID)
	sudo.State = proc.Stopped
	w.provider.State = proc.Stopped
	return sudo
}

func TestPasswordPromptIsAStallThatIsOnlyReported(t *testing.T) {
	for name, shape := range map[string]func(w *watched, sudo *row){
		"on Linux":                func(*watched, *row) {},
		"with its sockets hidden": func(w *watched, sudo *row) { w.breakFact("Sockets", sudo) },
		"on a Mac":                func(w *watched, _ *row) { w.macOS = true },
		"in a slow step": func(w *watched, _ *row) {
			w.pending = 1
			w.connect(w.provider, nil, "192.0.2.1:443")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := watch(t, interruptStalls)
			sudo := w.askForPassword()
			shape(w, sudo)
			if u := w.after(2 * stallTime); u.Verdict != verdict.Stalled || u.Unattended || u.Asking == nil || u.Asking.Process.PID != sudo.PID {
				t.Errorf("%+v", u)
			}
			w.cli.State = proc.Stopped
			if u := w.after(2 * stallTime); u.Verdict != verdict.Live || u.Asking != nil {
				t.Errorf("after Ctrl-Z: %+v", u)
			}
		})
	}
}

func TestNestedCLIThatNothingJudgesIsAStallThatIsOnlyReported(t *testing.T) {
	for _, line := range []string{"tofu init", "terraform apply", "pulumi stack output"} {
		t.Run(line, func(t *testing.T) {
			w := watch(t, interruptStalls)
			nested := w.spawn(w.provider, words(line)...)
			git := w.spawn(nested, "git", "clone")
			w.expectNoStall(2*stallTime, 0.05, git)
			if u := w.after(2 * stallTime); u.Verdict != verdict.Stalled || u.Unattended || u.Nested == nil || u.Nested.Process.PID != nested.PID {
				t.Errorf("%+v", u)
			}
			w.spawn(git, "pulumi", "up")
			if u := w.after(2 * stallTime); u.Verdict != verdict.Live {
				t.Errorf("with an update further below: %+v", u)
			}
		})
	}
}

func TestDeadHelpersFileIsKnownIfALookSawIt(t *testing.T) {
	for seen, want := range map[bool]string{true: "/srv/app/plugins.mjs", false: ""} {
		w := watchSST(t, "")
		helper := w.spawn(w.sst, "node", "--no-warnings", ".sst/platform/functions/nodejs-runtime/plugin.mjs", "/srv/app/plugins.mjs")
		if seen {
			w.after(0)
		}
		w.linger(helper)
		if u := w.after(stallTime); u.Helper == nil || !u.HelperDead || u.HelperFile != want {
			t.Errorf("want the file %q: %+v", want, u)
		}
	}
}

func TestOnlyANestedCLIThatChangesThingsIsASlowStep(t *testing.T) {
	for line, want := range map[string]verdict.Verdict{"tofu init": verdict.Stalled, "tofu apply": verdict.Live} {
		w := watch(t, "")
		w.pending = 1
		w.connect(w.spawn(w.provider, words(line)...), nil, "192.0.2.1:443")
		if u := w.after(2 * stallTime); u.Verdict != want {
			t.Errorf("%s: %+v", line, u)
		}
	}
}

// A process that goes on may be quiet at first, as sudo is while it waits for the password.
func TestTimeSpentBlockedNeverCountsTowardsAnInterrupt(t *testing.T) {
	for name, block := range map[string]func(w *watched) (release func()){
		"a stopped group goes on": func(w *watched) func() {
			sudo := w.askForPassword()
			return func() {
				sudo.State = proc.Running
				w.provider.State = proc.Running
			}
		},
		"a nested CLI becomes another program": func(w *watched) func() {
			nested := w.spawn(w.provider, "tofu", "init")
			return func() {
				nested.Name = "fetch"
				nested.args = []string{"fetch"}
				nested.Image++
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := watch(t, interruptStalls)
			release := block(w)
			if u := w.after(2 * stallTime); u.Verdict != verdict.Stalled {
				t.Fatalf("while it is blocked: %+v", u)
			}
			release()
			if u := w.after(stallTime / 2); u.Verdict != verdict.Live || u.Unattended {
				t.Errorf("soon afterwards it is %s, and unattended is %t", u.Verdict, u.Unattended)
			}
			if u := w.after(stallTime); !u.Unattended {
				t.Errorf("after a whole stall of its own: %+v", u)
			}
		})
	}
}
