package policy

import (
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// underExec returns a world in which reaperd runs a command, and that command.
func underExec(t *testing.T) (*world, *row) {
	w := newWorld(t, "")
	w.options = Options{Descendants: true, CommandExited: true}
	return w, w.spawn(w.rows[w.self], "job").setpgid()
}

// detach starts a process in a session of its own, which exec has adopted.
func (w *world) detach(parent *row, args ...string) *row {
	r := w.spawn(parent, args...).setsid()
	r.PPID = w.self
	return r
}

func (w *world) listenUnix(r *row) *row {
	r.sockets = append(r.sockets, proc.Socket{End: w.newEnd(), Unix: true, Listening: true, Name: "/tmp/control"})
	return r
}

func TestWhatIsASharedDaemon(t *testing.T) {
	for name, c := range map[string]struct {
		start func(w *world, job *row) *row
		want  verdict.Verdict
	}{
		"a database":    {want: verdict.Live, start: func(w *world, job *row) *row { return w.listenUnix(w.detach(job, "postgres")) }},
		"an ssh master": {want: verdict.Live, start: func(w *world, job *row) *row { return w.listenUnix(w.detach(job, "ssh", "-fN", "-M", "bastion")) }},
		"one whose parent is still there": {want: verdict.Live, start: func(w *world, job *row) *row {
			return w.listenUnix(w.spawn(job, "java", "GradleDaemon").setsid())
		}},
		"one that serves terminals through a FIFO": {want: verdict.Live, start: func(w *world, job *row) *row {
			screen := w.detach(job, "screen")
			screen.openFile = "/dev/ptmx"
			return screen
		}},
		"one whose sockets cannot be read": {want: verdict.Live, start: func(w *world, job *row) *row {
			screen := w.detach(job, "screen")
			w.breakFact("Sockets", screen)
			return screen
		}},
		"not one that listens on nothing": {want: verdict.Orphaned, start: func(w *world, job *row) *row { return w.detach(job, "watcher") }},
		"not one in the session":          {want: verdict.Orphaned, start: func(w *world, job *row) *row { return w.listenUnix(w.spawn(job, "gunicorn")) }},
		"not sst":                         {want: verdict.Orphaned, start: func(w *world, job *row) *row { return w.listenUnix(w.detach(job, "sst", "dev")) }},
		"not a tunnel that a pack knows": {want: verdict.Orphaned, start: func(w *world, job *row) *row {
			tunnel := w.detach(job, "ssh", "-fN", "bastion")
			w.listen(tunnel, loopback(5432))
			return tunnel
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w, job := underExec(t)
			server := c.start(w, job)
			w.look().expect(c.want, server)
		})
	}
}

func TestNothingThatASharedDaemonStartedIsTheCommands(t *testing.T) {
	w, job := underExec(t)
	older := w.detach(job, "watcher")
	tmux := w.listenUnix(w.detach(job, "tmux"))
	tmux.openFile = "/dev/ptmx"
	window := w.spawn(tmux, "bash").setsid()
	d, editor := w.deploy(window, enginePort, "prod"), w.spawn(window, "vim")
	ofClosedWindow, own := w.detach(window, "rsync"), w.spawn(job, "sleep")
	theirs := append(d.members(), d.cli, editor, ofClosedWindow)
	w.look().expect(unlisted, theirs...)
	w.expect(verdict.Orphaned, older, own)

	w.kill(window, tmux)
	d.cli.PPID, editor.PPID = w.self, w.self
	w.look().expect(unlisted, theirs...)
}

func TestAppWithAnInlineProgramIsNoSharedDaemon(t *testing.T) {
	w, job := underExec(t)
	app := w.spawn(job, "node", "deploy.js").setsid()
	w.listen(app, loopback(42000))
	d := w.deploy(app, enginePort, "dev")
	w.look().update(d.cli)
}

func TestDevServerIsNotSparedForItsWork(t *testing.T) {
	w, job := underExec(t)
	server, compressor := w.spawn(job, "vite"), w.spawn(job, "xz")
	compiler := w.spawn(server, "tsc")
	w.listen(server, loopback(3000))
	server.PPID, compressor.PPID = w.self, w.self
	w.kill(job)
	w.look()
	for _, r := range []*row{server, compiler, compressor} {
		r.CPU += time.Second
	}
	w.look().expect(verdict.Orphaned, server, compiler)
	w.expectGuarded(compressor, "not-working")

	w.connect(nil, server, loopback(3000))
	w.look().expectSpared(server, compiler)
}

func TestProxyOfAnSSHMasterStaysWithIt(t *testing.T) {
	w, job := underExec(t)
	proxy := w.spawn(job, "ssh", "-W", "[db]:22", "bastion")
	w.pipe(proxy, w.listenUnix(w.detach(job, "ssh", "db")), 0, 1)
	w.look().expectGuarded(proxy, "not-in-use")
}

func TestPluginIsNoDevServer(t *testing.T) {
	w, job := underExec(t)
	d := w.deploy(job, enginePort, "dev")
	w.listen(d.host, loopback(42001))
	w.listen(d.provider, loopback(42002))
	ofProgram, ofProvider := w.quietChild(d.program, "psql"), w.quietChild(d.provider, "psql")
	w.connect(ofProgram, nil, database)
	w.connect(ofProvider, nil, database)
	w.kill(d.cli, job)
	d.host.PPID, d.provider.PPID = w.self, w.self
	w.look().expectGuarded(ofProgram, "not-working")
	w.expectGuarded(ofProvider, "not-working")
}

func TestBusySSTInAnotherSessionCanBeAskedToStop(t *testing.T) {
	w, job := underExec(t)
	sst := w.detach(job, "sst", "deploy")
	w.connect(sst, nil, "192.0.2.1:443")
	w.look().expect(verdict.Orphaned, sst)
}

func TestLeftoverThatMayOnlyPauseIsWatchedForLonger(t *testing.T) {
	w, job := underExec(t)
	uploader, idler := w.spawn(job, "python3", "upload.py"), w.spawn(job, "sleep", "600")
	npm := w.spawn(job, "npm", "run", "dev")
	server := w.spawn(npm, "vite")
	w.listen(server, loopback(3000))
	uploader.CPU, npm.CPU = time.Second, time.Second
	uploader.PPID, idler.PPID, npm.PPID = w.self, w.self, w.self
	w.kill(job)
	w.look().expectGuarded(uploader, "not-working")
	w.expect(verdict.Orphaned, idler, npm, server)
	w.pass(time.Minute, func() {})
	w.expect(verdict.Orphaned, uploader)
}

func TestScriptIsWaitedForThroughAShortSleep(t *testing.T) {
	for pause, want := range map[string]verdict.Verdict{"0.5": verdict.Protected, "20": verdict.Protected, "20s": verdict.Protected, "60": verdict.Orphaned, "1h": verdict.Orphaned, "infinity": verdict.Orphaned} {
		t.Run(pause, func(t *testing.T) {
			w, job := underExec(t)
			script := w.spawn(job, "bash", "upload.sh")
			sleep := w.spawn(script, "sleep", pause)
			script.PPID = w.self
			w.kill(job)
			w.pass(2*time.Minute, func() {})
			w.expect(want, script, sleep)
		})
	}
}

func TestSlowReaderGetsTimeToFinishItsInput(t *testing.T) {
	w, job := underExec(t)
	reader := w.spawn(job, "python3", "load.py")
	w.pipe(reader, job, 0)
	reader.otherPipes = []proc.Pipe{{End: reader.streams[0].End}}
	reader.CPU, reader.PPID = time.Second, w.self
	w.kill(job)
	w.look()
	w.options.Now += 10*time.Second - w.policy.Interval
	w.look().expectGuarded(reader, "not-working")
	w.pass(time.Minute, func() {})
	w.expect(verdict.Orphaned, reader)
}

func TestStarvedLeftoverIsWorking(t *testing.T) {
	w, job := underExec(t)
	compressor := w.spawn(job, "xz")
	compressor.busy, compressor.PPID = true, w.self
	w.kill(job)
	w.pass(2*time.Minute, func() {})
	w.expectGuarded(compressor, "not-working")
}

// A loop that feeds a compressor starts one brief writer after another, and a look can meet one that it has not listed.
func TestReaderOfAWriterThatHasJustStartedIsWaitedFor(t *testing.T) {
	w, job := underExec(t)
	loop := w.spawn(job, "bash", "-c", "feed")
	loop.PPID = w.self
	compressor := w.spawn(loop, "xz")
	writer := w.spawn(loop, "head")
	writer.isNew = true
	w.pipe(compressor, writer, 0)
	w.kill(job)
	w.look().expectGuarded(compressor, "not-working")
	if f := w.finding(compressor); !f.Waits || f.Work == "" {
		t.Errorf("exec would not wait for it: %+v", f)
	}
}
