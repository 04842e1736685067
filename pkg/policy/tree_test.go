package policy

import (
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/table"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

func TestDescendantsFollowTheNearestRule(t *testing.T) {
	w, d := crashed(t, "grace: 7s")
	worker := w.spawn(d.esbuild, "worker").setpgid()
	dotnet := w.spawn(d.host, "dotnet", "app.dll")
	provider := w.plugin(d.host, "pulumi-resource-command", engineAt)
	terraform := w.plugin(d.provider, "terraform-provider-disk")
	belowProvider, belowTerraform := w.spawn(provider, "sleep"), w.spawn(terraform, "sleep")
	w.look()
	for _, c := range []struct {
		member, owner *row
		rule          string
		action        rules.Action
		grace         time.Duration
	}{
		{worker, d.program, "pulumi-node-program", rules.Terminate, 7 * time.Second},
		{dotnet, d.host, "pulumi-language-host", rules.Terminate, 10 * time.Minute},
		{belowProvider, provider, "pulumi-provider", rules.Terminate, 10 * time.Minute},
		{belowTerraform, terraform, "terraform-provider", rules.Terminate, 10 * time.Minute},
	} {
		w.expect(verdict.Orphaned, c.member, c.owner)
		for _, f := range []Finding{w.finding(c.member), w.finding(c.owner)} {
			if f.Owner != c.owner.ID || f.Rule != c.rule || f.Action != c.action {
				t.Errorf("%d follows %d: %s, %s; want %+v", f.Process.PID, f.Owner.PID, f.Rule, f.Action, c)
			}
		}
		if grace := w.finding(c.member).Grace; grace != c.grace {
			t.Errorf("%d has a grace of %s, want %s", c.member.PID, grace, c.grace)
		}
	}
}

func TestIgnoredRuleHidesItsWholeTree(t *testing.T) {
	w, d := crashed(t, "rules: [{name: pulumi-node-program, action: ignore}]")
	w.look().expect(unlisted, d.program, d.esbuild)
	w.expect(verdict.Orphaned, d.host)
}

func TestDescendantsThatStay(t *testing.T) {
	for name, alter := range map[string]func(*row){
		"left the session":           func(r *row) { r.setsid() },
		"another user":               func(r *row) { r.as(bob) },
		"another effective user":     func(r *row) { r.EUID = rootUID },
		"guarded":                    func(r *row) { r.traced = true },
		"own rule without address":   func(r *row) { r.exec("pulumi-resource-aws") },
		"own rule whose proof fails": func(r *row) { r.exec("pulumi-resource-aws", engineAt).streams[1] = proc.Stream{} },
	} {
		t.Run(name, func(t *testing.T) {
			w, d := crashed(t, "")
			child := w.spawn(d.program, "daemon")
			alter(child)
			grandchild := w.spawn(child, "worker")
			w.age(longIdle)
			w.look().expectSpared(child, grandchild)
			w.expect(verdict.Orphaned, d.program, d.esbuild)
			w.condemn(d.host, d.program)
			w.kill(d.host, d.program)
			w.look().expectSpared(child, grandchild)
		})
	}
}

func TestMembersAreRememberedFromTheOrphanedVerdictOn(t *testing.T) {
	w, d := running(t, "")
	backgrounded := w.spawn(d.esbuild, "tunnel")
	w.look()
	w.kill(d.esbuild)
	w.look()
	w.kill(d.cli)
	child := w.spawn(d.program, "sh")
	grandchild := w.spawn(child, "worker")
	w.look().expectBecause(verdict.Live, backgrounded, "on purpose")

	for _, gone := range [][]*row{{child}, {d.program, d.host}} {
		w.kill(gone...)
		w.look().expect(verdict.Orphaned, grandchild)
		if f := w.finding(grandchild); f.Owner != d.program.ID || f.Stack != "dev" {
			t.Errorf("it follows %d in stack %q, want the program's", f.Owner.PID, f.Stack)
		}
	}
}

func TestRememberedMemberIsStillJudged(t *testing.T) {
	for name, alter := range map[string]change{
		"it leaves the session": func(_ *world, d deployment) { d.esbuild.setsid() },
		"it changes user":       func(_ *world, d deployment) { d.esbuild.as(bob) },
		"it becomes a CLI":      func(_ *world, d deployment) { d.esbuild.exec("pulumi", "up") },
		"a debugger attaches":   func(_ *world, d deployment) { d.esbuild.traced = true },
		"a CLI takes the port":  func(w *world, d deployment) { w.listen(w.spawn(d.shell, "pulumi", "up"), engineAt) },
		"its rule is protected": func(w *world, _ deployment) { w.policy = parseOrFail(w.t, "protect: [{stack: dev}]") },
		"its pid changes hands": func(w *world, d deployment) {
			w.exit(d.esbuild)
			w.spawnWithPID(d.esbuild.PID, d.shell, "esbuild").setpgid().PPID = 1
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, d := crashed(t, "")
			w.look().condemn(d.host, d.program)
			w.kill(d.host, d.program)
			w.look().expect(verdict.Orphaned, d.esbuild)
			alter(w, d)
			w.look().expectSpared(d.esbuild)
		})
	}
}

func TestRememberedMemberFollowsASparedOwner(t *testing.T) {
	w, d := crashed(t, "")
	worker := w.spawn(d.esbuild, "worker")
	w.look()
	w.kill(d.esbuild)
	d.program.traced = true
	w.look().expectSpared(worker)
}

func TestRememberedChildFollowsItsParentsNewRule(t *testing.T) {
	w, d := crashed(t, "")
	worker := w.spawn(d.esbuild, "worker")
	w.look().expect(verdict.Orphaned, worker)
	d.esbuild.exec("pulumi-resource-aws")
	w.look().expect(verdict.Unknown, d.esbuild)
	w.expectSpared(worker)
}

func TestDeniedArgumentsInATreeAreADoubt(t *testing.T) {
	w, d := crashed(t, "")
	child := w.spawn(d.program, "node", "--inspect", "server.js")
	w.broken[fact{"Args", child.PID}] = proc.ErrDenied
	w.look().expectSpared(child)
}

func TestCondemnedProcessIsNotSavedByClosingItsPipes(t *testing.T) {
	w, d := crashed(t, "")
	w.look().condemn(d.provider)
	d.provider.streams, d.wrapper.streams = [3]proc.Stream{}, [3]proc.Stream{}
	w.look().expect(verdict.Orphaned, d.provider)
	w.expect(verdict.Live, d.wrapper)

	w.breakFact("Args", d.provider)
	w.look().expect(verdict.Unknown, d.provider)
	clear(w.broken)
	w.look().expect(verdict.Orphaned, d.provider)

	w.listen(w.spawn(d.shell, "pulumi", "up"), engineAt)
	w.look().expect(verdict.Live, d.provider)
}

func TestCondemnDoesNothingForASparedProcess(t *testing.T) {
	w, d := running(t, "")
	w.condemn(d.provider)
	w.look().condemn(d.provider)
	w.kill(d.cli)
	d.provider.streams = [3]proc.Stream{}
	w.look().expect(verdict.Live, d.provider)
}

func TestChildForkedOnTheWayOut(t *testing.T) {
	for name, c := range map[string]struct {
		before, after change
		caught        bool
	}{
		"is caught": {caught: true},
		"unless its group holds a process that is spared": {before: func(w *world, d deployment) {
			w.spawn(d.provider, "server").env[optOutVariable] = "1"
		}},
		"unless its group holds a stranger": {before: func(w *world, d deployment) {
			w.spawn(d.shell, "tee").Group = d.provider.Group
		}},
		"unless its group could not be listed":                   {before: func(w *world, d deployment) { w.breakFact("Group", d.provider) }},
		"unless its group is led from outside the PID namespace": {before: func(_ *world, d deployment) { d.provider.Group = 0 }},
		"unless the signals are long past":                       {after: func(w *world, _ deployment) { w.wait(2*groupWatch, 0) }},
		"unless a member has been spared since": {after: func(w *world, d deployment) {
			w.spawn(d.provider, "server").traced = true
			w.look()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w, d := crashed(t, "")
			if c.before != nil {
				c.before(w, d)
			}
			w.look().condemn(d.provider)
			clear(w.broken)
			if c.after != nil {
				c.after(w, d)
			}
			stray, ofTheWrapper := w.spawn(d.provider, "cleanup"), w.spawn(d.wrapper, "cleanup")
			belowStray := w.spawn(stray, "sleep")
			belowStray.Age = longIdle
			w.kill(d.provider, d.wrapper)
			w.look().expectSpared(ofTheWrapper)
			if c.caught {
				w.expect(verdict.Orphaned, stray, belowStray)
			} else {
				w.expectSpared(stray, belowStray)
			}
		})
	}
}

// The parent forks and exits at each question of a look in turn.
func TestChildForkedDuringALookIsCaughtByTheNext(t *testing.T) {
	for moment := 1; ; moment++ {
		w, d := crashed(t, "")
		w.look().condemn(d.provider)
		questions := 0
		w.onAsk = func() {
			questions++
			if questions == moment {
				w.unlisted = w.spawn(d.provider, "cleanup")
				w.kill(d.provider)
			}
		}
		w.look()
		stray := w.unlisted
		if stray == nil {
			return
		}
		w.onAsk, w.unlisted = nil, nil
		if w.look().finding(stray).Verdict != verdict.Orphaned {
			t.Fatalf("the child that was forked at question %d is lost:\n%s", moment, w)
		}
	}
}

func TestForkSeenBeforeItsExecBelowAnExitingParentIsCaught(t *testing.T) {
	w, d := crashed(t, "")
	w.look().condemn(d.provider)
	fork := w.fork(d.provider)
	w.broken[fact{"Args", d.provider.PID}] = proc.ErrGone
	w.look()
	w.kill(d.provider)
	fork.exec("cleanup")
	w.look().expect(verdict.Orphaned, fork)
}

func TestGroupThatMayHaveBeenReusedHoldsNoStrays(t *testing.T) {
	for name, end := range map[string]change{
		"a look found it empty": func(w *world, d deployment) {
			w.kill(d.provider)
			w.look().options.Now += 2 * time.Second
		},
		"it emptied during the look before SIGKILL": func(w *world, d deployment) {
			w.unlisted = d.provider
			w.look().condemn(d.provider)
			w.kill(d.provider)
			w.options.Now += 2 * time.Second
		},
		"reaperd was paused": func(w *world, d deployment) {
			w.kill(d.provider)
			w.options.Now += time.Hour
		},
		"the clock was set back after a look found it empty": func(w *world, d deployment) {
			w.kill(d.provider)
			w.look().options.Now += 2 * time.Second
			w.dateSetBack = time.Hour
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, d := crashed(t, "")
			w.look().condemn(d.provider)
			end(w, d)
			background := w.spawn(d.shell, "server")
			background.PPID, background.Group, background.Age = 1, d.provider.Group, 0
			w.look().expectSpared(background)
			w.look().expectSpared(background)
		})
	}
}

// A host and its program share a process group. The cases repeat, since the order of a map must not decide them.
func TestStrayInASharedGroup(t *testing.T) {
	for range 20 {
		w, d := crashed(t, "")
		w.look().condemn(d.host, d.program)
		child, fork := w.spawn(d.program, "cleanup"), w.spawn(d.program, d.program.args...)
		w.kill(d.host, d.program)
		w.look().expect(verdict.Orphaned, child, fork)
		if got := w.finding(fork).Owner; got != d.program.ID {
			t.Fatalf("the program's copy follows %d:\n%s", got.PID, w)
		}

		w, d = crashed(t, "")
		w.look().condemn(d.host, d.program)
		child = w.spawn(d.program, "worker")
		child.PPID, d.program.traced = 1, true
		w.look().expectSpared(d.program, child)
	}
}

func TestStrayWaitsWhileItsGroupIsInDoubt(t *testing.T) {
	for _, method := range []string{"Traced", "Process"} {
		w, d := crashed(t, "")
		w.look().condemn(d.host, d.program)
		stray := w.spawn(d.program, "cleanup")
		w.kill(d.host, d.program)
		w.breakFact(method, d.esbuild)
		w.look().expectSpared(stray)
		clear(w.broken)
		w.look().expect(verdict.Orphaned, stray)
	}
}

func TestReusedGroupNumberHoldsNoStrays(t *testing.T) {
	for _, unreadable := range []string{"nothing", "Process"} {
		t.Run(unreadable+" unreadable", func(t *testing.T) {
			w, d := crashed(t, "")
			w.look().condemn(d.provider)
			w.kill(d.provider)
			job := w.spawnWithPID(d.provider.PID, d.shell, "make").setpgid()
			background := w.spawn(job, "server")
			background.PPID = 1
			w.breakFact(unreadable, job)
			w.look().expectSpared(job, background)
		})
	}
}

func TestCopyForkedOnTheWayOutGetsNoGraceOfItsOwn(t *testing.T) {
	for _, parentStays := range []bool{true, false} {
		w, d := crashed(t, "")
		early := w.spawn(d.wrapper, d.wrapper.args...)
		w.look().condemn(d.provider)
		late, other := w.spawn(d.provider, d.provider.args...), w.spawn(d.provider, "pulumi-resource-aws", "127.0.0.1:9")
		other.setpgid()
		if !parentStays {
			w.kill(d.provider)
		}
		for range 2 {
			w.look().expect(verdict.Orphaned, late, other, early)
			for r, owner := range map[*row]*row{late: d.provider, other: other, early: early} {
				if got := w.finding(r).Owner; got != owner.ID {
					t.Fatalf("%d follows %d, want %d:\n%s", r.PID, got.PID, owner.PID, w)
				}
			}
		}
		w.listen(w.spawn(d.shell, "pulumi", "up"), engineAt)
		w.look().expectSpared(late)
		w.look().expect(verdict.Live, late)
	}
}

func TestChildOfAParentThatIsSlowToExit(t *testing.T) {
	w, d := crashed(t, "")
	w.look().condemn(d.provider)
	child := w.spawn(d.provider, "cleanup")
	w.broken[fact{"Args", d.provider.PID}] = proc.ErrGone
	w.look()
	w.kill(d.provider)
	w.look().expect(verdict.Orphaned, child)
}

func TestPassingDoubtLetsNoMemberEscape(t *testing.T) {
	for name, doubt := range map[string]func(w *world, d deployment, worker *row){
		"its parent went between two reads": func(_ *world, d deployment, worker *row) { worker.PPID = d.esbuild.PID },
		"about its guards":                  func(w *world, _ deployment, worker *row) { w.breakFact("Sockets", worker) },
		"about what it is":                  func(w *world, _ deployment, worker *row) { w.breakFact("Process", worker) },
		"about its owner's proof":           func(w *world, d deployment, _ *row) { w.breakFact("Listeners", d.program) },
		"about its owner's guards":          func(w *world, d deployment, _ *row) { w.breakFact("Traced", d.program) },
		"about what its owner is":           func(w *world, d deployment, _ *row) { w.breakFact("Args", d.program) },
	} {
		t.Run(name, func(t *testing.T) {
			w, d := crashed(t, "")
			worker := w.spawn(d.esbuild, "worker")
			w.look()
			w.kill(d.esbuild)
			doubt(w, d, worker)
			w.look().expect(verdict.Unknown, worker)
			clear(w.broken)
			worker.PPID = 1
			w.look().expect(verdict.Orphaned, worker)
		})
	}
}

func TestZombies(t *testing.T) {
	w := newWorld(t, "")
	first := w.container("sleep", "infinity")
	d := w.deploy(first, enginePort, "dev")
	w.kill(d.cli, d.host)
	w.linger(d.host)
	w.linger(d.dynamic)
	w.look().expectBecause(verdict.Zombie, d.host, "sleep") // by its cut-off name
	w.expectBecause(verdict.Zombie, d.host, "init")
	w.expect(unlisted, d.dynamic) // any node has that name
	w.expect(verdict.Orphaned, d.program, d.wrapper)

	w.condemn(d.program)
	w.linger(d.program)
	for range 2 {
		w.look().expect(verdict.Zombie, d.program) // by an earlier look
		if f := w.finding(d.program); f.Rule != "pulumi-node-program" || w.finding(d.host).Rule != "pulumi-language-host" {
			t.Errorf("the rules are %q and %q", f.Rule, w.finding(d.host).Rule)
		}
		w.expect(verdict.Orphaned, d.esbuild)
	}
}

func TestLoopsAndLongChainsAreSpared(t *testing.T) {
	w, d := crashed(t, "")
	d.host.PPID = d.esbuild.PID // a table that changed while it was read
	last := d.provider
	for range table.MaxDepth + 1 {
		last = w.spawn(last, "sh")
	}
	w.spawn(last, "pulumi", "up")
	w.look().expectSpared(d.host, d.program, d.esbuild, d.provider, last)
}

func TestCopyForkedInTheGraceGoesWithItsTree(t *testing.T) {
	w, d := crashed(t, "")
	w.look()
	fork := w.spawn(d.program, programArgs(loopback(enginePort), loopback(enginePort+1), "dev")...)
	if f := w.look().finding(fork); f.Verdict != verdict.Orphaned || f.Owner != d.program.ID {
		t.Errorf("the copy is %s, and follows %d", f.Verdict, f.Owner.PID)
	}
	w.kill(d.program, d.host)
	fork.exec("worker")
	w.look().expect(verdict.Orphaned, fork)
}

func TestAllBelowAMemberThatLeavesLaterStays(t *testing.T) {
	for name, leave := range map[string]func(*row){
		"the session": func(r *row) { r.setsid() },
		"its user":    func(r *row) { r.as(bob) },
	} {
		t.Run(name, func(t *testing.T) {
			w, d := crashed(t, "")
			server := w.spawn(d.program, "server")
			worker := w.spawn(server, "worker")
			helper := w.spawn(worker, "helper")
			w.age(longIdle)
			w.look().expect(verdict.Orphaned, server, worker, helper)
			leave(server)
			w.look().expect(verdict.Protected, server)
			w.expectSpared(worker, helper)
		})
	}
}

func TestLeftoverOutlastsAReloadOnlyIfItsProofStillStands(t *testing.T) {
	const job, proof = "name: job, match: [{program: job}]", "proof: {pipes: closed}"
	for name, c := range map[string]struct {
		before, after string
		want          verdict.Verdict
	}{
		"a new action and grace": {job + ", " + proof, job + ", " + proof + ", grace: 1s", verdict.Orphaned},
		"a first proof":          {job, job + ", " + proof, unlisted},
		"a narrower match":       {job + ", " + proof, "name: job, match: [{program: job, arg: --batch}], " + proof, unlisted},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "rules: [{"+c.before+"}]")
			shell := w.login(alice)
			owner := w.plugin(shell, "job")
			worker := w.spawn(owner, "worker")
			w.kill(shell)
			w.look().look().kill(owner)
			w.look().expect(verdict.Orphaned, worker)
			w.policy = parseOrFail(t, "rules: [{"+c.after+", action: terminate}]")
			w.look().expect(c.want, worker)
		})
	}
}

func TestStrayInDoubtAtFirstSightDoesNotEscape(t *testing.T) {
	for name, doubt := range map[string]func(w *world, d deployment, stray *row){
		"its host is exiting": func(w *world, d deployment, _ *row) {
			sockets := d.host.sockets
			w.linger(d.host)
			d.host.sockets = sockets
		},
		"a read fails": func(w *world, d deployment, stray *row) {
			w.linger(d.host)
			w.breakFact("Sockets", stray)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, d := crashed(t, "")
			w.look().condemn(d.host, d.program)
			stray := w.spawn(d.program, "worker")
			w.kill(d.program, d.esbuild)
			doubt(w, d, stray)
			w.look().expect(verdict.Unknown, stray)
			w.kill(d.host)
			clear(w.broken)
			w.look().expect(verdict.Orphaned, stray)
		})
	}
}

func TestConnectionOfAnExitingMemberOnlyDelaysSIGKILL(t *testing.T) {
	w, d := crashed(t, "")
	w.listen(d.program, loopback(43000))
	w.connect(d.esbuild, d.program, loopback(43000))
	w.look().condemn(d.host, d.program)
	w.judge.NoteSignalled(d.program.ID)
	w.kill(d.host)
	// A look can find the member's sockets closed, and nothing else amiss with it.
	d.esbuild.sockets = nil
	w.look().expect(verdict.Unknown, d.program)
	w.broken[fact{"Args", d.esbuild.PID}], w.broken[fact{"Sockets", d.esbuild.PID}] = proc.ErrGone, proc.ErrGone
	w.look().expect(verdict.Unknown, d.program)

	// Once it is a zombie its sockets have closed, so a connection that remains is an outsider's.
	w.linger(d.esbuild)
	w.look().expectGuarded(d.program, "no-client")
}

func TestSignalledServerWithAClientInDoubtKeepsWhatItNeeds(t *testing.T) {
	w, d := crashed(t, "")
	server, logger := w.quietChild(d.program, "server"), w.quietChild(d.program, "logger")
	log := proc.Pipe{End: w.newEnd(), Far: w.newEnd()}
	server.otherPipes = []proc.Pipe{log}
	logger.otherPipes = []proc.Pipe{{End: log.Far, Far: log.End}}
	w.listen(server, loopback(43000))
	w.look().expect(verdict.Orphaned, server, logger)
	w.condemn(d.host, d.program)
	w.judge.NoteSignalled(server.ID)
	w.judge.NoteSignalled(logger.ID)
	w.connect(d.shell, server, loopback(43000))
	w.look().expectSpared(server, logger)
}

// Only the verdict "protected" starts a grace again, while "unknown" pauses it.
func TestClientProtectsAServerThatOutlivesItsSignalledProgram(t *testing.T) {
	w, d := crashed(t, "")
	server := w.quietChild(d.program, "server")
	logger := w.quietChild(server, "logger")
	w.listen(server, loopback(43000))
	w.age(longIdle)
	w.look().expect(verdict.Orphaned, server, logger)
	w.condemn(d.host, d.program)
	w.judge.NoteSignalled(d.program.ID)
	w.kill(d.host, d.program, d.esbuild)
	w.look().expect(verdict.Orphaned, server, logger)
	w.connect(d.shell, server, loopback(43000))
	w.look().expectGuarded(server, "no-client")
}

func TestUnreadableHelperDoesNotKeepTheProviders(t *testing.T) {
	w, d := crashed(t, "")
	for _, method := range []string{"Sockets", "Streams", "FileUse", "Env"} {
		w.broken[fact{method, d.esbuild.PID}] = proc.ErrDenied
	}
	w.look().expect(verdict.Unknown, d.esbuild)
	w.expect(verdict.Orphaned, d.provider)
}

func TestClientThatStaysCancelsSIGKILL(t *testing.T) {
	w, d := crashed(t, "")
	w.listen(d.program, loopback(43000))
	w.look().condemn(d.host, d.program)
	w.judge.NoteSignalled(d.program.ID)
	w.kill(d.host)
	w.connect(d.shell, d.program, loopback(43000))
	w.look().expect(verdict.Unknown, d.program)

	// A member may still be exiting at a look that follows at once, such as the one before a signal.
	w.findings = w.lookWith(&w.judge, nil)
	w.expect(verdict.Unknown, d.program)

	w.look().expectGuarded(d.program, "no-client")
}

func TestServerWithUnreadableSocketsKeepsWhatItNeeds(t *testing.T) {
	w, d := crashed(t, "")
	server := w.quietChild(d.program, "server")
	logger := w.quietChild(d.program, "logger")
	log := proc.Pipe{End: w.newEnd(), Far: w.newEnd()}
	server.otherPipes = []proc.Pipe{log}
	logger.otherPipes = []proc.Pipe{{End: log.Far, Far: log.End}}
	w.look().condemn(d.host, d.program)
	w.judge.NoteSignalled(server.ID)
	w.judge.NoteSignalled(logger.ID)
	w.breakFact("Sockets", server)
	w.look().expect(verdict.Unknown, server, logger)
	w.expect(verdict.Orphaned, d.provider)
}

// No look saw these children while the deploy ran, so only their earlier verdict ties them to the crash.
func TestServerIsAnOrphanAgainOnceItsClientHasLeft(t *testing.T) {
	w, d := crashed(t, "")
	server := w.quietChild(d.program, "server")
	logger := w.quietChild(server, "logger")
	w.listen(server, loopback(43000))
	w.look().condemn(d.host, d.program)
	w.judge.NoteSignalled(server.ID)
	w.kill(d.host, d.program, d.esbuild)
	listener := server.sockets
	w.connect(d.shell, server, loopback(43000))
	w.look().look().look().expectGuarded(server, "no-client")
	server.sockets = listener
	d.shell.sockets = nil
	w.pass(longIdle, func() {})
	w.expect(verdict.Orphaned, server, logger)
}

func TestAdoptedChildIsAnOrphanAgainOnceTheProgramsClientHasLeft(t *testing.T) {
	w, d := crashed(t, "")
	script := w.quietChild(d.program, "script")
	stray := w.quietChild(script, "worker")
	w.listen(d.program, loopback(43000))
	w.look().condemn(d.host, d.program)
	w.judge.NoteSignalled(d.program.ID)
	w.kill(d.host, script)
	listener := d.program.sockets
	w.connect(d.shell, d.program, loopback(43000))
	w.look().look().look().expectGuarded(stray, "follows")
	d.program.sockets = listener
	d.shell.sockets = nil
	w.look().expect(verdict.Orphaned, d.program, stray)
}

func TestCopyForAnotherStackIsJudgedByItself(t *testing.T) {
	w, d := crashed(t, protectProd)
	w.look()
	fork := w.spawn(d.program, programArgs(engineAt, monitorAt, "prod")...)
	w.look().expectGuarded(fork, "protect")
}

// After the pid counter has wrapped, a child is judged before its parent.
func TestWrapperIsSparedWithACopyThatHasALowerPID(t *testing.T) {
	w, d := running(t, "")
	w.kill(d.dynamic, d.wrapper)
	wrapper := w.plugin(d.cli, "/bin/sh", wrapperScript, engineAt)
	w.kill(d.cli)
	w.look().expect(verdict.Orphaned, wrapper)
	child := w.spawnWithPID(d.dynamic.PID, wrapper, "node", dynamicScript, engineAt)
	w.look()
	child.traced = true
	w.look().expectSpared(child, wrapper)
}

// Without root, a setgid helper shows its status and arguments, and nothing else.
func TestChildOfAMemberInLastingDoubtStays(t *testing.T) {
	for name, forkedLate := range map[string]bool{"from before the signal": false, "forked after it": true} {
		t.Run(name, func(t *testing.T) {
			w, d := crashed(t, "")
			if forkedLate {
				w.look().condemn(d.host, d.program)
			}
			helper := w.spawn(d.program, "helper")
			child := w.spawn(helper, "server")
			for _, method := range []string{"Env", "Sockets", "Listeners", "Network", "Streams", "Directory"} {
				w.broken[fact{method, helper.PID}] = proc.ErrDenied
			}
			w.look().condemn(d.host, d.program)
			w.look().expect(verdict.Unknown, helper, child)
			w.kill(d.host, d.program, d.esbuild)
			w.look().expectSpared(helper, child)
			w.look().expectSpared(helper, child)
		})
	}
}

func TestGuardedServerIsNotDrawnIntoTheEnding(t *testing.T) {
	w, d := crashed(t, "")
	server, browser := w.spawn(d.program, "server"), w.spawn(d.shell, "browser")
	w.listen(server, loopback(43000))
	w.connect(browser, server, loopback(43000))
	w.look().condemn(d.host, d.program)
	w.kill(d.host)
	w.broken[fact{"Args", d.esbuild.PID}], w.broken[fact{"Sockets", d.esbuild.PID}] = proc.ErrGone, proc.ErrGone
	w.look().expectGuarded(server, "no-client")
	w.breakFact("Sockets", server)
	w.look().expect(verdict.Unknown, server)
	clear(w.broken)
	w.kill(d.esbuild, d.program, browser)
	w.look().expectSpared(server)
}
