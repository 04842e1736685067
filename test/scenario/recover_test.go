package scenario

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

const pointer = "reaperd recover"

// adviceIn returns what `recover` says of the World's own stacks. Other tests' orphans are listed too.
func adviceIn(t *testing.T, w *h.World, args ...string) []report.StackRecovery {
	t.Helper()
	advice := h.Decode[report.Recovery](t, w.Expect(0, append([]string{"recover", "--json"}, args...)...).Stdout)
	return slices.DeleteFunc(advice.Runs, func(stack report.StackRecovery) bool { return !strings.HasPrefix(stack.Directory, w.Dir) })
}

func onlyAdvice(t *testing.T, w *h.World, lock string) report.StackRecovery {
	t.Helper()
	advice := adviceIn(t, w)
	if len(advice) != 1 || advice[0].Lock.State != lock {
		t.Fatalf("want one stack whose lock is %s: %+v", lock, advice)
	}
	return advice[0]
}

func pointsToRecover(w *h.World, command string) bool {
	return strings.Contains(w.Expect(0, command, "--path", w.Dir).Stdout, pointer)
}

// paste runs a step as a user would in another terminal: in another folder, with none of the run's variables.
// It answers yes if the step asks.
func paste(t *testing.T, w *h.World, command string, env ...string) {
	t.Helper()
	shell := exec.Command("bash", "-c", command)
	shell.Dir = "/"
	shell.Env = slices.Concat(w.Environ(), env, []string{"PATH=" + filepath.Dir(h.Binary()) + ":" + os.Getenv("PATH")})
	if result := w.RunCommand(w.Answering("y", shell)); result.Code != 0 {
		t.Fatalf("%s: %v", command, result)
	}
}

// onlyPresumed returns the one stack, whose lock must fit the orphans of a crash. Its step is then a plain `unlock`.
func onlyPresumed(t *testing.T, w *h.World) report.StackRecovery {
	t.Helper()
	stack := onlyAdvice(t, w, report.LockUnknown)
	isPlainUnlock := func(step report.Step) bool { return step.Command == "reaperd unlock shop/dev" }
	if !slices.ContainsFunc(stack.Steps, isPlainUnlock) || stack.Lock.Reason == "" {
		t.Fatalf("want a lock that is presumed dead: %+v", stack)
	}
	return stack
}

// unlockAnswering runs `unlock` at a terminal, and expects that exit code.
func unlockAnswering(t *testing.T, w *h.World, answer string, code int) h.Result {
	t.Helper()
	result := w.RunCommand(w.Answering(answer, w.Command("unlock", "shop/dev")))
	if result.Code != code {
		t.Fatalf("after the answer %q, want the exit code %d: %v", answer, code, result)
	}
	return result
}

// crashLocked crashes an update of shop/dev that holds its lock and has a create in flight.
func crashLocked(w *h.World, how h.Crash) (u *h.Update, backend h.FileBackend, lock string) {
	u, backend, lock = lockedUpdate(w, h.UpdateSpec{Provider: true})
	backend.SetPending(1)
	u.Crash(how)
	return u, backend, lock
}

func TestRecoverWithoutADaemon(t *testing.T) {
	w := parallelWorld(t)
	w.Configure("rules: [{name: pulumi-provider, grace: 10m}]")
	u, backend, lock := crashLocked(w, h.EngineAndHost)
	stack := onlyPresumed(t, w)
	if stack.Lock.PID != u.CLI.PID || stack.Lock.Path != lock || stack.PendingOperations != 1 || !slices.Contains(stack.WaitFor, u.Provider.PID) {
		t.Errorf("got %+v", stack)
	}
	if !pointsToRecover(w, "scan") || !pointsToRecover(w, "reap") {
		t.Error("scan or reap does not point to it")
	}
	unlockAnswering(t, w, "y", 1)       // Its provider is still there.
	paste(t, w, stack.Steps[1].Command) // The first step is a warning.
	u.WaitGone()
	if stack = onlyPresumed(t, w); len(stack.WaitFor) > 0 || !pointsToRecover(w, "scan") {
		t.Errorf("once no process is left: %+v", stack)
	}
	if other := adviceIn(t, w, "prod"); len(other) > 0 {
		t.Errorf("asked for another stack: %+v", other)
	}

	unlockAnswering(t, w, "y", 0)
	assertContains(t, w.Expect(0, "history", "--json").Stdout, `"action":"unlock"`)
	onlyAdvice(t, w, report.LockNone)
	backend.SetPending(0)
	if advice := adviceIn(t, w); len(advice) > 0 || pointsToRecover(w, "scan") {
		t.Errorf("the stack is well: %+v", advice)
	}
}

// A watch takes no lock. The one here could be that of a live update in an unseen container with the same host name.
func TestOrphansRemoveALockOnlyWithAPersonsWord(t *testing.T) {
	w := parallelWorld(t)
	u, _, lock := lockedUpdate(w, h.UpdateSpec{CLI: h.Spec{Argv: []string{"pulumi", "watch", "--stack", "dev"}}})
	u.Crash(h.EngineAndHost)
	w.Expect(0, "reap")
	u.WaitGone()
	onlyPresumed(t, w)

	w.Expect(2, "unlock")
	w.Expect(1, "unlock", "--yes")
	assertContains(t, w.Expect(1, "unlock", "--yes", "--force").Stdout, "--lock", "reaperd exec")
	unlockAnswering(t, w, "", 1)
	assertContains(t, unlockAnswering(t, w, "n", 1).Stderr, "`pulumi up`", "--preview-only")
	if !exists(lock) {
		t.Fatal("a refusal has removed the lock")
	}

	unlockAnswering(t, w, "y", 0)
	history := w.History()
	removal := history[slices.IndexFunc(history, func(line report.Action) bool { return line.Action == report.ActionUnlock })]
	assertContains(t, removal.Proof, "orphans", "the user said")
	if exists(lock) {
		t.Error("the lock is still there")
	}
}

func TestReapKeepsWhatItsOrphansShowed(t *testing.T) {
	w := parallelWorld(t)
	u, _, lock := lockedUpdate(w, h.UpdateSpec{})
	u.Crash(h.EngineAndHost)
	w.Expect(0, "reap")
	u.WaitGone()
	unlockAnswering(t, w, "y", 0)
	if exists(lock) {
		t.Error("the lock is still there")
	}
}

func TestACrashThatLeavesAWellStackPointsNowhere(t *testing.T) {
	w := parallelWorld(t)
	w.StartUpdate(h.UpdateSpec{CLI: h.Spec{Env: []string{w.NewFileBackend(w.Path("state")).Env()}}}).Crash(h.EngineAndHost)
	for _, command := range []string{"scan", "reap"} {
		if shown := w.Expect(0, command, "--path", w.Dir).Stdout; strings.Contains(shown, pointer) || len(adviceIn(t, w)) > 0 {
			t.Errorf("%s\n%+v", shown, adviceIn(t, w))
		}
	}
}

func TestTheDaemonKeepsARunThatVanishedWhileItWasDown(t *testing.T) {
	w := parallelWorld(t)
	u, _, lock := lockedUpdate(w, h.UpdateSpec{})
	d := w.StartDaemon()
	d.WaitScans(2)
	if pointsToRecover(w, "status") {
		t.Error("a live update needs recovery")
	}
	d.Shutdown()
	for _, member := range slices.Backward(u.Members()) {
		member.Kill()
	}
	onlyAdvice(t, w, report.LockStale)

	d = w.StartDaemon()
	w.Eventually("status to point to recover", func() bool { return pointsToRecover(w, "status") })
	d.WaitLog("needs recovery", w.Dir)
	must(t, os.Remove(lock))
	w.Eventually("the pointer to go", func() bool { return !pointsToRecover(w, "status") })
}

func TestADismissedStackLeavesTheDaemonsListAtOnce(t *testing.T) {
	w := parallelWorld(t)
	const gauge = "reaperd_stacks_needing_recovery"
	d := w.StartDaemon()
	u := w.StartUpdate(h.UpdateSpec{CLI: h.Spec{Env: []string{"PULUMI_BACKEND_URL=postgres://db/state"}}})
	d.WaitScans(2)
	u.Crash(h.EngineAndHost)
	w.Eventually("the gauge to rise", func() bool { return d.Metric(gauge) == 1 })
	if stack := onlyAdvice(t, w, report.LockUnknown); stack.Checked || stack.Backend != "postgres://db/state" {
		t.Errorf("got %+v", stack)
	}
	w.Expect(0, "recover", "--dismiss", "shop/dev")
	if pointsToRecover(w, "status") || len(adviceIn(t, w)) > 0 {
		t.Error("it is still listed")
	}
	w.Eventually("the gauge to fall", func() bool { return d.Metric(gauge) == 0 })
}

func TestRecoverKeepsHostileNamesAsText(t *testing.T) {
	w := loneWorld(t)
	const stack, secret = "x'\"$(touch ~/run)`touch ~/run`\x1b[2J", "hunter2"
	dir := w.Path("- it's $(touch run)\n\x1b]0;x\a")
	must(t, os.MkdirAll(dir, 0o755))
	must(t, os.WriteFile(dir+"/Pulumi.yaml", []byte("name: shop"), 0o644))
	w.StartUpdate(h.UpdateSpec{Stack: stack, CLI: h.Spec{Dir: dir, Env: []string{
		"PULUMI_BACKEND_URL=postgres://me:" + secret + "@db/state", "PULUMI_CONFIG_PASSPHRASE=" + secret, "PULUMI_ACCESS_TOKEN=" + secret,
	}}}).Crash(h.EngineAndHost)
	notices := notifyToFile(w)
	d := w.StartDaemon()
	w.Eventually("the notice", func() bool { return len(notices()) > 0 })
	records, err := filepath.Glob(filepath.Join(w.StateDir, "recovery", "*.json"))
	must(t, err)
	shown := w.Expect(0, "recover").Stdout + w.Expect(0, "recover", "--json").Stdout + readFile(t, w.Path("notices")) + notices()[0].Text + d.Log()
	for _, record := range records {
		shown += readFile(t, record)
	}
	if strings.Contains(shown, secret) || strings.ContainsAny(shown, "\x1b\a") || len(records) == 0 {
		t.Errorf("a secret or a control code, or no record:\n%q", shown)
	}

	must(t, os.WriteFile(w.Home+"/arguments.sh", []byte(`printf '%s\0' "$@" >~/arguments`), 0o644))
	paste(t, w, `pulumi() { sh ~/arguments.sh "$@"; }; `+onlyAdvice(t, w, report.LockUnknown).Steps[1].Command)
	if got, want := readFile(t, w.Home+"/arguments"), "-C\x00"+dir+"\x00cancel\x00-s\x00"+stack+"\x00"; got != want || exists(w.Home+"/run") {
		t.Errorf("the CLI got %q, want %q", got, want)
	}
}

func TestRecoverOffersSSTsStateOnlyOnceItsCLIHasEnded(t *testing.T) {
	w := parallelWorld(t)
	deploy := w.StartSSTDeploy(nil)
	saved := filepath.Join(w.Home, ".config/sst/state/app/shop/dev.json")
	must(t, os.MkdirAll(filepath.Dir(saved), 0o755))
	must(t, os.WriteFile(saved, []byte(`{"checkpoint": {"stack": "organization/shop/dev"}}`), 0o644))
	d := w.StartDaemon()
	if d.WaitScans(2); len(adviceIn(t, w)) > 0 {
		t.Error("a healthy deploy needs recovery")
	}
	deploy.SST.Kill()
	if steps := onlyAdvice(t, w, report.LockHeld).Steps; len(steps) != 1 || steps[0].Command != "reaperd interrupt "+deploy.CLI.Arg() {
		t.Errorf("while the CLI runs: %+v", steps)
	}
	w.Expect(0, "interrupt", deploy.CLI.Arg(), "--yes")
	stack := onlyAdvice(t, w, report.LockStale)
	if stack.Lock.Path != deploy.LockFile || stack.UnsavedState != deploy.Backend.Checkpoint() {
		t.Errorf("got %+v", stack)
	}
	w.Expect(0, "unlock", "--yes")
	if exists(deploy.LockFile) || readFile(t, saved) != readFile(t, stack.UnsavedState) || len(adviceIn(t, w)) > 0 {
		t.Errorf("after unlock: %+v", adviceIn(t, w))
	}
}

func TestRealCLIRecoveryUnlocksOneStackBesideAnother(t *testing.T) {
	w := realWorld(t)
	p := newProject(t, w, newSDK)
	spaced := w.Path("my shop")
	must(t, os.Rename(p.dir, spaced))
	p.dir = spaced
	p.pulumi("", "stack", "init", "prod")
	live := p.up("first wait")
	p.pulumi("", "stack", "init", "dev")
	dead := p.up("first dynamic timer")
	program := dead.program()
	dead.cli.Kill()
	program.WaitGone() // what is left names no stack

	stack := onlyPresumed(t, w)
	if stack.Stack != "dev" || stack.Directory != spaced || len(stack.WaitFor) == 0 {
		t.Fatalf("got %+v", stack)
	}
	for _, step := range stack.Steps {
		paste(t, w, step.Command, "USER=test", "PULUMI_SKIP_UPDATE_CHECK=true")
	}
	if advice := adviceIn(t, w); len(advice) > 0 || !p.locked() {
		t.Errorf("the live stack has lost its lock, or: %+v", advice)
	}
	p.pulumi("first dynamic", upArgs...)
	live.assertSucceeds()
}

// recoverHere returns what `recover` says of the project, in its own folder.
func (p project) recoverHere() []report.StackRecovery {
	cmd := p.w.Command("recover", "--json")
	cmd.Dir = p.dir
	advice := h.Decode[report.Recovery](p.t, p.w.RunCommand(cmd).Stdout).Runs
	return slices.DeleteFunc(advice, func(stack report.StackRecovery) bool { return stack.Directory != p.dir })
}

func TestRealSSTRecoveryCreatesNothingTwice(t *testing.T) {
	for name, uploaded := range map[string]bool{"after an upload": true, "before any": false} {
		t.Run(name, func(t *testing.T) { recoverKilledSST(t, uploaded) })
	}
}

func TestRealSSTHasItsPendingCreateClearedByTheStep(t *testing.T) {
	a := newSSTApp(t, "report")
	sst, cli := a.deploy("first slow")
	cli.Kill()
	sst.exitCode() // It saves the state, unlocks the stage and deletes the work folder.
	a.w.Expect(0, "reap", "--now")
	must(t, os.RemoveAll(a.w.StateDir)) // Nobody here saw the run.
	advice := a.recoverHere()
	if len(advice) != 1 || advice[0].Lock.State != report.LockNone || len(advice[0].Pending) != 1 || len(advice[0].Steps) != 2 {
		t.Fatalf("got %+v", advice)
	}
	paste(t, a.w, advice[0].Steps[1].Command, a.sst("first").Env...)
	if shown := a.recoverHere(); len(shown) > 0 {
		t.Errorf("after the step: %+v", shown)
	}
}

func TestRealSSTWorkFolderThatWasKeptIsNoCrash(t *testing.T) {
	a := newSSTApp(t, "report")
	d := a.w.StartDaemon()
	deploy := a.sst("first", "deploy")
	deploy.Env = append(deploy.Env, "SST_NO_CLEANUP=1")
	result := a.w.RunCommand(deploy)
	kept, _ := filepath.Glob(a.path(".sst/pulumi/*/.pulumi/locks"))
	if result.Code != 0 || len(kept) != 1 {
		t.Fatalf("want a good deploy that keeps its folder: %v", result)
	}
	d.WaitScans(3)
	if shown := a.recoverHere(); len(shown) > 0 || pointsToRecover(a.w, "status") {
		t.Errorf("got %+v", shown)
	}
}

// The editor is for homes that reaperd cannot read, and sst hands it the state of any home in the same way.
func TestRealSSTStateEditUploadsWhatWasOnlyAdded(t *testing.T) {
	a := newSSTApp(t, "report")
	if result := a.w.RunCommand(a.sst("first", "deploy")); result.Code != 0 {
		t.Fatal(result)
	}
	_, cli := a.deploy("first slow")
	cli.Parent().Kill()
	a.finish()
	cli.WaitGone()
	work, _ := filepath.Glob(a.path(".sst/pulumi/*"))
	if len(work) != 1 {
		t.Fatalf("the work folders are %q", work)
	}
	steps := fmt.Sprintf("cd %s && sst unlock && EDITOR='reaperd unlock --as-editor %s' sst state edit", a.dir, work[0])
	paste(t, a.w, steps, a.sst("").Env...)
	assertContains(t, readFile(t, filepath.Join(a.conf, "state/app/shop/dev.json")), "Queue::slow")
	if next := a.w.RunCommand(a.sst("first slow", "deploy")); next.Code != 0 || strings.Contains(next.Stdout+next.Stderr, "Created") {
		t.Errorf("the next deploy: %v", next)
	}
}

func recoverKilledSST(t *testing.T, uploaded bool) {
	a := newSSTApp(t, "report")
	const steps = "first slow"
	last := regexp.MustCompile(`"id": ?"slow"`)
	_, cli := a.deploy(steps)
	saved := filepath.Join(a.conf, "state/app/shop/dev.json")
	a.w.Eventually("sst to upload some state", func() bool { return exists(saved) })
	cli.Parent().Kill() // not its npm wrapper
	a.finish()
	cli.WaitGone()
	if last.MatchString(readFile(t, saved)) {
		t.Fatal("the last resource was uploaded after all")
	}
	if !uploaded { // the real moment is too short to hit
		must(t, os.RemoveAll(filepath.Dir(saved)))
	}
	advice := a.recoverHere() // no reaperd has recorded the run
	if len(advice) != 1 || advice[0].Lock.State != report.LockStale || !last.MatchString(readFile(t, advice[0].UnsavedState)) {
		t.Fatalf("got %+v", advice)
	}
	for _, step := range advice[0].Steps {
		paste(t, a.w, step.Command, a.sst("").Env...)
	}
	if shown := a.recoverHere(); len(shown) > 0 {
		t.Errorf("after the steps: %+v", shown)
	}
	if next := a.w.RunCommand(a.sst(steps, "deploy")); next.Code != 0 || strings.Contains(next.Stdout+next.Stderr, "Created") {
		t.Errorf("the next deploy: %v", next)
	}
	if removal := a.w.RunCommand(a.sst(steps, "remove")); removal.Code != 0 || len(a.recoverHere()) > 0 {
		t.Errorf("the old work folder is offered for a stage that was removed: %v\n%+v", removal, a.recoverHere())
	}
}
