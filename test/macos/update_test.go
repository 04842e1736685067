package macos_test

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/act/interrupt"
	"github.com/reaperd/reaperd/internal/act/reaper"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
	"github.com/reaperd/reaperd/pkg/policy/verdict"
	"github.com/reaperd/reaperd/test/macos/simulated"
)

const (
	shop = "/Users/me/Code/shop"
	sdk  = shop + "/node_modules/@pulumi/pulumi"
)

// update is `pulumi up` in a terminal window, with the groups, streams and connections that a real one has on Linux.
type update struct {
	shell, cli, host, program, esbuild, provider *process
	engine, terminal                             *simulated.File
}

type updateSpec struct {
	uid       uint32
	env       []string
	operation string
	provider  bool
	// piped sends the CLI's output to the shell, and not to the terminal.
	piped bool
	// restricted makes the program one whose environment macOS withholds, and leaves it without a child.
	restricted bool
}

func (m *mac) startUpdate(s updateSpec) *update {
	u := &update{terminal: m.Terminal(), engine: m.Listen("127.0.0.1:0")}
	tty, engine := files{u.terminal, u.terminal, u.terminal}, u.engine.Address().String()
	u.shell = m.Launchd.Spawn(spec{
		Args: []string{"-zsh"}, Env: append(s.env, "HOME=/Users/me"), Directory: shop, UID: cmp.Or(s.uid, me),
		NewSession: true, Restricted: true, Files: tty,
	})
	cli := spec{Args: []string{"pulumi", cmp.Or(s.operation, "up"), "--yes"}, NewGroup: true, Files: tty}
	if s.piped {
		u.cli = m.startPiped(u.shell, m.Pipe, cli)
	} else {
		u.cli = u.shell.Spawn(cli)
	}
	u.cli.Hold(u.engine)
	u.cli.Catch(syscall.SIGINT)

	monitor := m.Listen("127.0.0.1:0")
	u.host = m.startPlugin(u.cli, "/opt/homebrew/bin/pulumi-language-nodejs", engine)
	u.host.Hold(monitor)
	connect(u.host, u.engine, u.cli)
	u.program = m.startPiped(u.host, m.Pipe, spec{Restricted: s.restricted, Args: []string{
		"node", sdk + "/cmd/run/index.js", "--monitor", monitor.Address().String(), "--engine", engine,
		"--project", "shop", "--stack", "dev", "--pwd", shop, ".",
	}})
	connect(u.program, u.engine, u.cli)
	connect(u.program, monitor, u.host)
	if !s.restricted {
		u.esbuild = m.startPiped(u.program, m.SocketPair, spec{Args: []string{shop + "/node_modules/.bin/esbuild", "--service=0.21.5"}})
	}
	if s.provider {
		u.provider = m.startPlugin(u.cli, "/Users/me/.pulumi/plugins/resource-aws-v7.0.0/pulumi-resource-aws", engine)
	}
	return u
}

func (m *mac) startPlugin(cli *process, args ...string) *process {
	plugin, listener := m.startPiped(cli, m.Pipe, spec{Args: args, NewGroup: true}), m.Listen("127.0.0.1:0")
	plugin.Hold(listener)
	connect(cli, listener, plugin)
	return plugin
}

// startPiped gives a child a stdout and a stderr that its parent reads.
func (m *mac) startPiped(parent *process, channel func() (_, _ *simulated.File), s spec) *process {
	s.Files = files{m.Open(os.DevNull)}
	for range 2 {
		read, write := channel()
		parent.Hold(read)
		s.Files = append(s.Files, write)
	}
	return parent.Spawn(s)
}

func connect(client *process, listener *simulated.File, server *process) {
	near, far := listener.Accept()
	client.Hold(near)
	server.Hold(far)
}

// crash kills the engine and the language host. The shell collects the one, and launchd the other.
func (u *update) crash() {
	u.cli.Exit()
	u.cli.Collect()
	u.host.Exit()
}

// daemon is reaperd's loop on a simulated Mac, in that Mac's time.
type daemon struct {
	*reaper.Watch
	stalls   *interrupt.Stalls
	t        *testing.T
	mac      *mac
	interval time.Duration
	actions  []report.Action
	failed   int
	log      strings.Builder
}

func (d *daemon) ObserveAction(a report.Action)   { d.actions = append(d.actions, a) }
func (d *daemon) ObserveReadErrors(failed, _ int) { d.failed += failed }
func (*daemon) ObserveOrphan(string)              {}
func (*daemon) ObserveHeldBack()                  {}
func (d *daemon) ObserveDroppedRound()            { d.t.Error("a round was dropped") }

func (m *mac) startDaemon(t *testing.T, yaml ...string) *daemon {
	t.Helper()
	p := must(policy.Parse([]byte(strings.Join(append(yaml, "grace: 30s", "term_timeout: 10s", "interval: 5s"), "\n")), m.resolve))
	d := &daemon{t: t, mac: m, interval: p.Interval}
	now := func() time.Time { _, awake := m.Clocks(); return time.Unix(1_800_000_000, 0).Add(awake) }
	host := reaper.Host{Scanner: m.newScanner(), NewSender: kill.New, Now: now}
	log := slog.New(slog.NewTextHandler(&d.log, nil))
	d.Watch = reaper.NewWatch(reaper.NewOn(host, p, t.TempDir(), log, d))
	d.stalls = interrupt.NewStalls(d.Watch, log)
	if err := d.SelfTest(); err != nil {
		t.Fatal(err)
	}
	d.run(0)
	return d
}

// run scans now, and at each interval for so long.
func (d *daemon) run(duration time.Duration) {
	d.t.Helper()
	for passed := time.Duration(0); ; passed += d.interval {
		if err := errors.Join(d.Cycle(), d.stalls.Attend()); err != nil {
			d.t.Fatal(err)
		}
		if d.Poll(); passed >= duration {
			return
		}
		d.mac.Pass(d.interval)
	}
}

func (d *daemon) expect(p *process, verdict verdict.Verdict, reason string) report.Process {
	d.t.Helper()
	listed := d.Status().Processes
	i := slices.IndexFunc(listed, func(row report.Process) bool { return row.PID == p.PID })
	if i < 0 || listed[i].Verdict != string(verdict) || !strings.Contains(listed[i].Reason, reason) {
		d.t.Fatalf("want %d %s, with %q, in %+v", p.PID, verdict, reason, listed)
	}
	return listed[i]
}

func (d *daemon) expectUpdate(verdict verdict.Verdict, reason string) report.Update {
	d.t.Helper()
	updates := d.Status().Updates
	if len(updates) != 1 || updates[0].Verdict != string(verdict) || !strings.Contains(updates[0].Reason, reason) {
		d.t.Fatalf("want one update, %s, with %q, in %+v", verdict, reason, updates)
	}
	return updates[0]
}

// signalled holds the signals that each process got, in order.
type signalled map[*process][]syscall.Signal

var term = []syscall.Signal{syscall.SIGTERM}

// expectSignals wants these and no others, from boot until now.
func (d *daemon) expectSignals(want signalled) {
	d.t.Helper()
	got := map[int][]syscall.Signal{}
	for _, signal := range d.mac.Signals() {
		got[signal.PID] = append(got[signal.PID], signal.Number)
	}
	for p, signals := range want {
		if !slices.Equal(got[p.PID], signals) {
			d.t.Fatalf("%d got %v, want %v\n%s", p.PID, got[p.PID], signals, &d.log)
		}
		delete(got, p.PID)
	}
	if len(got) > 0 {
		d.t.Fatalf("unwanted signals: %v\n%s", got, &d.log)
	}
}
