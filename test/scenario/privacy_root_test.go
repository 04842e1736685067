//go:build linux && root

package scenario

import (
	"fmt"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/crypto/bcrypt"
	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

func as(uid uint32, cmd *exec.Cmd) *exec.Cmd {
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	return cmd
}

// runUnconfigured runs reaperd as a user who knows nothing of the daemon's configuration.
func runUnconfigured(w *h.World, uid uint32, args ...string) h.Result {
	return w.RunCommand(as(uid, w.Command(append(args, "--config", os.DevNull)...)))
}

func fetchAs(w *h.World, uid uint32, curlArgs ...string) string {
	curl := exec.Command("curl", append([]string{"--disable", "--silent", "--show-error", "--noproxy", "*"}, curlArgs...)...)
	return w.RunCommand(as(uid, curl)).Stdout
}

// twoUsers gives Alice and Bob each a live update and a history. Every name of theirs holds "of-alice" or "of-bob".
func twoUsers(w *h.World) *h.Daemon {
	var orphans []*h.Process
	for uid, name := range map[uint32]string{alice: "of-alice", bob: "of-bob"} {
		spec := h.UpdateSpec{Stack: name, CLI: h.Spec{UID: uid, Dir: w.Path(name)}}
		w.StartUpdate(spec)
		crashed := w.StartUpdate(spec)
		crashed.Crash(h.EngineAndHost)
		orphans = append(orphans, crashed.Program)
	}
	d := w.StartDaemon()
	for _, orphan := range orphans {
		w.WaitAction(orphan, report.Ended)
	}
	return d
}

func assertShows(t *testing.T, what, text string, ofAlice, ofBob bool) {
	t.Helper()
	if text == "" || strings.Contains(text, "of-alice") != ofAlice || strings.Contains(text, "of-bob") != ofBob {
		t.Errorf("%s should show Alice's runs: %t, and Bob's: %t:\n%s", what, ofAlice, ofBob, text)
	}
}

func TestEachUserSeesOnlyTheirOwnRuns(t *testing.T) {
	w := parallelWorld(t)
	d := twoUsers(w)
	for _, uid := range []uint32{alice, bob, 0} {
		for what, text := range map[string]string{
			"/status":       fetchAs(w, uid, d.URL+"/status"),
			"/page.json":    fetchAs(w, uid, d.URL+"/page.json"),
			"status":        runUnconfigured(w, uid, "status", "--all").Stdout,
			"status --json": runUnconfigured(w, uid, "status", "--json").Stdout,
		} {
			assertShows(t, fmt.Sprintf("%s for uid %d", what, uid), text, uid != bob, uid != alice)
		}
	}
	assertShows(t, "/metrics", fetchAs(w, alice, d.URL+"/metrics"), false, false)
	status := h.Decode[report.Status](t, fetchAs(w, alice, d.URL+"/status"))
	if status.Others == nil || status.Others.Updates != 1 || status.Others.Actions == 0 || len(status.Recent) == 0 {
		t.Errorf("want her own history, and counts of Bob's: %+v, %+v", status.Recent, status.Others)
	}

	target, err := url.Parse(d.URL)
	must(t, err)
	proxyOfRoot := httptest.NewServer(httputil.NewSingleHostReverseProxy(target))
	defer proxyOfRoot.Close()
	for _, route := range []string{"/status", "/page.json"} {
		assertShows(t, route+" through root's proxy", fetchAs(w, alice, proxyOfRoot.URL+route), false, false)
	}
}

func TestUsersFindTheSystemDaemonWhateverItsSettings(t *testing.T) {
	each(t, map[string]func(*testing.T, *h.World){
		"no HTTP": func(_ *testing.T, w *h.World) { w.Configure(`listen: ""`) },
		"a password": func(t *testing.T, w *h.World) {
			hash, err := bcrypt.GenerateFromPassword([]byte("right"), bcrypt.MinCost)
			must(t, err)
			must(t, os.WriteFile(w.Path("web.yaml"), fmt.Appendf(nil, "basic_auth_users: {ops: %q}", hash), 0o600))
			w.Configure(fmt.Sprintf("web: {config_file: %q}", w.Path("web.yaml")))
		},
	}, func(t *testing.T, w *h.World, configure func(*testing.T, *h.World)) {
		configure(t, w)
		d := w.Launch(w.Command("run"))
		d.WaitLog("started")
		// The second way reads the daemon's own file, whose state folder is closed to her.
		for _, result := range []h.Result{runUnconfigured(w, alice, "status", "--json"), w.RunCommand(as(alice, w.Command("status", "--json")))} {
			if result.Code != 0 || h.Decode[report.Status](t, result.Stdout).Daemon.PID != d.PID {
				t.Errorf("she did not find %v: %v", d, result)
			}
		}
	})
}

func TestTheSystemSocketPassesToTheNextDaemonOfRoot(t *testing.T) {
	w := parallelWorld(t)
	first := w.StartDaemon()
	w.Configure(`listen: ""`, fmt.Sprintf("state_dir: %q", w.Path("second")))
	second := w.Launch(w.Command("run"))
	second.WaitLog("started")
	answers := func(d *h.Daemon) bool {
		result := runUnconfigured(w, alice, "status", "--json")
		return result.Code == 0 && h.Decode[report.Status](t, result.Stdout).Daemon.PID == d.PID
	}
	if !answers(first) {
		t.Error("the second daemon took the socket from the first")
	}
	first.Kill()
	w.Eventually("the second daemon to answer", func() bool { return answers(second) })
}

func TestOnlyRootIsBelievedOnTheSystemSocket(t *testing.T) {
	w := parallelWorld(t)
	must(t, os.Mkdir(w.RuntimeDir, 0o755))
	must(t, os.Chown(w.RuntimeDir, bob, bob))
	w.Configure(fmt.Sprintf("state_dir: %q", w.RuntimeDir))
	w.Launch(as(bob, w.Command("run"))).WaitReady()
	must(t, os.Chmod(filepath.Join(w.RuntimeDir, "daemon.sock"), 0o666))
	if result := runUnconfigured(w, alice, "status"); result.Code != 1 || !strings.Contains(result.Stderr, fmt.Sprint("uid ", bob)) {
		t.Errorf("want a refusal that names Bob: %v", result)
	}
}

func TestOneUserCannotKeepAnotherFromTheSystemSocket(t *testing.T) {
	w := parallelWorld(t)
	w.StartDaemon()
	socket := filepath.Join(w.RuntimeDir, "daemon.sock")
	// Alice connects first and is slow to ask, so hers is the oldest connection when root's idle ones fill every place.
	const slowClient = `const c = require("net").connect(process.argv[1], () => require("fs").writeSync(3, "!"));
		c.pipe(process.stdout);
		process.stdin.on("data", request => c.write(request));`
	connected, tell, err := os.Pipe()
	must(t, err)
	defer connected.Close()
	slow := as(alice, exec.Command("node", "-e", slowClient, socket))
	var answer strings.Builder
	slow.Stdout = &answer
	slow.ExtraFiles = []*os.File{tell}
	request, err := slow.StdinPipe()
	must(t, err)
	must(t, slow.Start())
	w.Track(slow.Process.Pid, "Alice's client")
	must(t, tell.Close())
	_, err = connected.Read(make([]byte, 1))
	must(t, err)

	var idle []net.Conn
	for range 100 {
		connection, err := net.Dial("unix", socket)
		must(t, err)
		defer connection.Close()
		idle = append(idle, connection)
	}
	_, _ = idle[50].Read(make([]byte, 1)) // returns once the daemon has dropped it
	_, err = fmt.Fprint(request, "GET /status HTTP/1.0\r\n\r\n")
	must(t, err)
	must(t, request.Close())
	must(t, slow.Wait())
	assertContains(t, answer.String(), "200 OK")
	if result := runUnconfigured(w, bob, "status"); result.Code != 0 {
		t.Errorf("Bob got no answer: %v", result)
	}
}

func TestADaemonThatCannotBeAskedIsNeverAllClear(t *testing.T) {
	each(t, map[string]func(*testing.T, *h.World, *h.Daemon){
		"stopped":        func(_ *testing.T, _ *h.World, d *h.Daemon) { d.Signal(unix.SIGSTOP) },
		"without socket": func(t *testing.T, w *h.World, _ *h.Daemon) { must(t, os.RemoveAll(w.RuntimeDir)) },
	}, func(t *testing.T, w *h.World, silence func(*testing.T, *h.World, *h.Daemon)) {
		must(t, os.Chown(w.Home, alice, alice))
		d := w.StartDaemon()
		if result := runUnconfigured(w, alice, "scan", "--check"); result.Code != 0 {
			t.Fatalf("while it answers: %v", result)
		}
		silence(t, w, d)
		scan := runUnconfigured(w, alice, "scan", "--check", "--json")
		if scan.Code != 1 || h.Decode[report.Status](t, scan.Stdout).DaemonError == "" {
			t.Errorf("scan: %v", scan)
		}
		if result := runUnconfigured(w, alice, "doctor"); result.Code != 1 || !strings.Contains(result.Stdout, "does not answer") {
			t.Errorf("doctor: %v", result)
		}
		if result := runUnconfigured(w, alice, "recover"); result.Code != 1 || strings.Contains(result.Stdout, "No stack") {
			t.Errorf("recover: %v", result)
		}
	})
}
