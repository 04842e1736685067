package scenario

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// crashWithJob runs a program of the real SDK that starts the shell command, and kills its engine once ready holds.
// It returns the program.
type crashWithJob func(t *testing.T, w *h.World, job string, ready func() bool) *h.Process

var engines = map[string]crashWithJob{
	"under a stand-in engine": func(t *testing.T, w *h.World, job string, ready func() bool) *h.Process {
		p := newProject(t, w, newSDK)
		cmd := p.command("job log", "node", testdata("engine.js"))
		cmd.Env = append(cmd.Env, "JOB="+job)
		engine := start(t, w, cmd)
		p.waitFile(engine, "pid")
		w.Eventually("the job", ready)
		program := engine.Descendants()[0]
		engine.Kill()
		return program
	},
	"under the real CLI": func(t *testing.T, w *h.World, job string, ready func() bool) *h.Process {
		needPulumi(t)
		p := newStack(t, w, newSDK)
		cmd := p.command("job timer", "pulumi", upArgs...)
		cmd.Env = append(cmd.Env, "JOB="+job)
		cli := start(t, w, cmd)
		p.waitFile(cli, "ready")
		w.Eventually("the job", ready)
		u := realUpdate{project: p, cli: cli, members: cli.Descendants()}
		program := u.program()
		u.killCLIAndHost()
		return program
	},
}

// cluster is a PostgreSQL database that is not running yet.
type cluster struct {
	t *testing.T
	w *h.World
	// serve, daemonize and psql are shell commands.
	serve, daemonize, psql string
}

func newCluster(t *testing.T, w *h.World) cluster {
	w.Patience = 3 * h.Patience
	initdb, err := exec.LookPath("initdb")
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); err != nil && len(debian) > 0 {
		initdb, err = debian[0], nil
	}
	must(t, err)
	programs := filepath.Dir(initdb)
	// PostgreSQL refuses to run as root. In a user namespace it takes itself for nobody, and is still the program's user.
	asUser := ""
	if os.Geteuid() == 0 {
		asUser = "unshare --map-user=65534 --map-group=65534 "
	}
	_, port, err := net.SplitHostPort(h.UnusedAddress())
	must(t, err)
	data := w.Path("database")
	c := cluster{
		t: t, w: w,
		serve:     fmt.Sprintf("%s%s/postgres -D %s -p %s -k '' -h 127.0.0.1 -F", asUser, programs, data, port),
		daemonize: fmt.Sprintf(`%s%s/pg_ctl -s -D %s -l %[3]s.log -o "-p %s -k '' -h 127.0.0.1 -F" start`, asUser, programs, data, port),
		psql:      fmt.Sprintf("psql -XAtq -v ON_ERROR_STOP=1 -h 127.0.0.1 -p %s -U test postgres", port),
	}
	if result := w.RunCommand(c.shell(asUser + initdb + " --no-sync -A trust -U test -D " + data)); result.Code != 0 {
		t.Fatalf("initdb: %v", result)
	}
	return c
}

func (c cluster) shell(line string) *exec.Cmd {
	cmd := exec.Command("sh", "-c", "exec "+line)
	cmd.Env, cmd.Dir = c.w.Environ(), c.w.Dir
	return cmd
}

// gives reports whether the query has the answer.
func (c cluster) gives(query, answer string) bool {
	return strings.TrimSpace(c.w.RunCommand(c.shell(c.psql+` -c "`+query+`"`)).Stdout) == answer
}

// session is a person's psql, which takes statements until it is closed.
func (c cluster) session() (statements io.WriteCloser, psql running) {
	cmd := c.shell(c.psql)
	statements, err := cmd.StdinPipe()
	must(c.t, err)
	return statements, start(c.t, c.w, cmd)
}

func say(t *testing.T, statements io.Writer, text string) {
	t.Helper()
	_, err := fmt.Fprintln(statements, text)
	must(t, err)
}

func descendantNamed(t *testing.T, status report.Status, program *h.Process, name string) (*h.Process, report.Process) {
	t.Helper()
	for _, p := range program.Descendants() {
		if entry := p.In(status); entry.Executable == name {
			return p, entry
		}
	}
	t.Fatalf("no %s is listed below %v in %+v", name, program, status.Processes)
	return nil, report.Process{}
}

func assertRecoverWaitsFor(t *testing.T, w *h.World, child *h.Process, directory string) {
	t.Helper()
	advice := adviceIn(t, w)
	at := slices.IndexFunc(advice, func(stack report.StackRecovery) bool { return stack.Directory == directory })
	if at < 0 || !slices.Contains(advice[at].WaitFor, child.PID) {
		t.Fatalf("recover does not wait for %v: %+v", child, advice)
	}
	for _, step := range advice[at].Steps {
		if strings.Contains(step.Command, "reaperd reap") {
			t.Errorf("recover suggests %q while %v works", step.Command, child)
		}
	}
}

func TestMigrationOutlivesItsCrashedRun(t *testing.T) {
	each(t, engines, func(t *testing.T, w *h.World, crash crashWithJob) {
		c := newCluster(t, w)
		start(t, w, c.shell(c.serve))
		w.Eventually("the server", func() bool { return c.gives("select 1", "1") })
		// The migration's second step takes for as long as this lock is held.
		gate, _ := c.session()
		say(t, gate, "select pg_advisory_lock(1); create table steps (n int);")
		w.Eventually("the table", func() bool { return c.gives("select count(*) from steps", "0") })
		script := w.Path("migrate.sql")
		must(t, os.WriteFile(script, []byte("insert into steps values (1);\nselect pg_advisory_lock(1);\ninsert into steps values (2);\n"), 0o600))

		d := w.StartDaemon()
		job := c.psql + " -f " + script + " >log 2>&1 && echo migrated && touch " + w.Path("done")
		program := crash(t, w, job, func() bool { return c.gives("select count(*) from steps", "1") })
		outlastCanary(w, d)
		w.Expect(0, "reap", "--now")
		psql, entry := descendantNamed(t, w.Scan(), program, "psql")
		if entry.Verdict != "protected" || !strings.Contains(entry.Working, "connection to 127.0.0.1") {
			t.Errorf("psql is shown as %+v", entry)
		}
		assertContains(t, rowAbout(w.Expect(0, "scan").Stdout, psql), "working")
		assertContains(t, w.Expect(0, "explain", psql.Arg()).Stdout, "still working", "--force")
		assertRecoverWaitsFor(t, w, psql, entry.Directory)

		must(t, gate.Close())
		program.WaitGone()
		if !c.gives("select count(*) from steps", "2") || !exists(w.Path("done")) {
			t.Error("the migration was cut")
		}
	})
}

func TestDatabaseOfACrashedRunKeepsItsClient(t *testing.T) {
	each(t, engines, func(t *testing.T, w *h.World, crash crashWithJob) {
		c := newCluster(t, w)
		d := w.StartDaemon()
		var person io.WriteCloser
		var psql running
		program := crash(t, w, "exec "+c.serve+" </dev/null >log 2>&1", func() bool {
			if person == nil && c.gives("select 1", "1") {
				person, psql = c.session()
				say(t, person, "begin; create table kept (n int);")
			}
			return c.gives("select count(*) from pg_stat_activity where state = 'idle in transaction'", "1")
		})
		program.WaitGone()
		outlastCanary(w, d)
		w.Expect(0, "reap", "--now")

		pid, err := strconv.Atoi(strings.Fields(readFile(t, w.Path("database", "postmaster.pid")))[0])
		must(t, err)
		server := w.Track(pid, "postgres")
		w.Expect(0, "reap", server.Arg(), "--force")
		if entry := server.In(d.Status()); entry.Guard != "not-in-use" {
			t.Errorf("the server is shown as %+v", entry)
		}
		say(t, person, "commit;")
		must(t, person.Close())
		if psql.exitCode() != 0 || !c.gives("select count(*) from kept", "0") {
			t.Error("the transaction was lost")
		}
	})
}

func TestProvidersChildWorksPastTheGraceUntilItIsForced(t *testing.T) {
	w := parallelWorld(t)
	notices := w.Path("notices")
	w.Configure(fmt.Sprintf(`notify: {command: [sh, -c, "cat >>%s"]}`, notices))
	provider := w.StartOrphan(deadPlugin("pulumi-resource-command"))
	job := provider.Start(h.Spec{Argv: []string{"job"}, Streams: h.Pipes})
	job.Chatter()
	d := w.StartDaemon()
	w.Eventually("the notice", func() bool { return exists(notices) && strings.Contains(readFile(t, notices), `"left_running"`) })
	w.Expect(0, "reap", "--now")
	w.Expect(2, "reap", "--force")
	outlastCanary(w, d)
	assertUntouched(provider, job)

	w.Expect(0, "reap", job.Arg(), "--force")
	job.WaitGone()
	provider.WaitGone()
	if count := strings.Count(readFile(t, notices), `"event":"left_running"`); count != 1 {
		t.Errorf("%d notices say that it is left running", count)
	}
}

func TestServerWithoutItsListenerFinishesItsAnswer(t *testing.T) {
	w := parallelWorld(t)
	p := newProject(t, w, newSDK)
	engine := start(t, w, p.command("answer-once log", "node", testdata("engine.js")))
	p.waitFile(engine, "ready")
	client, err := net.Dial("tcp", "127.0.0.1:"+readFile(t, p.path("port")))
	must(t, err)
	_, err = client.Read(make([]byte, 1))
	must(t, err)
	program := engine.Descendants()[0]
	engine.Kill()
	d := w.StartDaemon()
	outlastCanary(w, d)
	if entry := program.In(d.Status()); entry.Guard != "no-client" {
		t.Errorf("the server is shown as %+v", entry)
	}
	must(t, client.Close())
	program.WaitGone()
}
