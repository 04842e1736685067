package recovery

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
)

// deadPID is above the largest pid of both systems.
const deadPID = 1<<22 + 1

const idleVariable = "RECOVERY_TEST_IDLE"

// TestMain lets the test binary stand in for a CLI or an sst, which idles until its input ends.
func TestMain(m *testing.M) {
	if os.Getenv(idleVariable) == "" {
		os.Exit(m.Run())
	}
	fmt.Println("started")
	_, _ = os.Stdin.Read(make([]byte, 1))
}

// scene is a project "shop" with a file backend, and a state folder. Its files are as CLI 3.260.0 and SST 4.17.1 write them.
type scene struct {
	t                          *testing.T
	root, dir, backend, states string
}

func newScene(t *testing.T) *scene {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	s := &scene{t: t, root: root, dir: root + "/my shop", backend: root + "/state", states: root + "/reaperd"}
	t.Setenv("HOME", root+"/home")
	t.Setenv("PULUMI_HOME", root+"/pulumi")
	for _, name := range []string{"PULUMI_BACKEND_URL", "PULUMI_STACK", "PULUMI_CREDENTIALS_PATH", "XDG_CONFIG_HOME"} {
		t.Setenv(name, "")
	}
	s.write(s.dir+"/Pulumi.yaml", "name: shop\n")
	s.checkpoint("dev")
	return s
}

func (s *scene) write(path, content string) string {
	s.t.Helper()
	s.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)))
	return path
}

func (s *scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func stateText(pending ...string) string {
	for i, kind := range pending {
		pending[i] = fmt.Sprintf(`{"resource":{"urn":"urn:pulumi:dev::shop::aws:s3:Bucket::logs","inputs":{"password":"secret"}},"type":%q}`, kind)
	}
	return `{"version":3,"checkpoint":{"stack":"organization/shop/dev","latest":{"pending_operations":[` + strings.Join(pending, ",") + `]}}}`
}

func (s *scene) checkpoint(stack string, pending ...string) {
	s.write(s.backend+"/.pulumi/stacks/shop/"+stack+".json", stateText(pending...))
}

func (s *scene) lockFrom(host, stack string, pid int, taken time.Time) string {
	return s.write(fmt.Sprintf("%s/.pulumi/locks/organization/shop/%s/%d.json", s.backend, stack, pid),
		fmt.Sprintf(`{"pid":%d,"username":"me","hostname":%q,"timestamp":%q}`, pid, host, taken.Format(time.RFC3339Nano)))
}

func (s *scene) lock(stack string, pid int) string {
	host, _ := os.Hostname()
	return s.lockFrom(host, stack, pid, time.Now())
}

// start runs an idle process that the kernel knows by the name.
func (s *scene) start(name, dir string, args ...string) *exec.Cmd {
	self, err := os.Executable()
	s.must(err)
	content, err := os.ReadFile(self)
	program := filepath.Join(s.t.TempDir(), name)
	s.must(errors.Join(err, os.WriteFile(program, content, 0o755)))
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, []string{idleVariable + "=1"}
	stdout, err := cmd.StdoutPipe()
	s.must(err)
	stdin, err := cmd.StdinPipe()
	s.must(errors.Join(err, cmd.Start()))
	s.t.Cleanup(func() { s.must(errors.Join(stdin.Close(), cmd.Wait())) })
	_, err = stdout.Read(make([]byte, 1))
	s.must(err)
	return cmd
}

func (s *scene) run(id, state, stack string) report.Run {
	return report.Run{
		ID: id, State: state, Tool: "pulumi", Operation: "up", Project: "shop", Stack: stack, Directory: s.dir,
		UID: uint32(os.Geteuid()), EnginePID: deadPID, Started: time.Now().Add(-time.Minute),
		Backend: report.Backend{Kind: "file", Path: s.backend, Home: s.root + "/pulumi"},
	}
}

func (s *scene) remoteRun(id, state string) report.Run {
	run := s.run(id, state, "dev")
	run.Backend.Kind, run.Backend.Path = "remote", ""
	run.Backend.URL = "gs://state"
	return run
}

// statusOf shows the runs. A run of Pulumi in a folder has a program, which shows that it got past the lock.
func statusOf(runs ...report.Run) *report.Status {
	status := &report.Status{Runs: runs}
	for _, run := range runs {
		if run.Tool == "pulumi" && run.Backend.Kind == report.BackendFile {
			withProgram(status, run.ID)
		}
	}
	return status
}

func withProvider(status *report.Status, run string, pid int) *report.Status {
	status.Processes = append(status.Processes, report.Process{Subject: report.Subject{PID: pid, Run: run, Role: "provider"}})
	return status
}

func withProgram(status *report.Status, run string) *report.Status {
	status.Processes = append(status.Processes, report.Process{Subject: report.Subject{PID: 70, Run: run, Role: "program"}})
	return status
}

func (s *scene) survey(status *report.Status, scope Scope) *Survey {
	return NewSurvey(context.Background(), status, Sources{StateDir: s.states}, scope)
}

func (s *scene) advise(status *report.Status, directory string) report.Recovery {
	return s.survey(status, Scope{Directory: directory}).Advice()
}

func (s *scene) record(status *report.Status) { s.must(s.survey(status, Scope{}).Save()) }

// unlock runs the unlocker beside the status, and returns its one result and the history's lines.
func (s *scene) unlock(unlocker Unlocker, status *report.Status, scope Scope) (report.Unlocking, []report.Action) {
	s.t.Helper()
	var history []report.Action
	unlocker.Record = func(line report.Action) { history = append(history, line) }
	unlocker.Survey = func() (*Survey, error) {
		survey := s.survey(status, scope)
		return survey, survey.Save()
	}
	results, _, err := unlocker.Run(context.Background())
	if err != nil || len(results) != 1 {
		s.t.Fatalf("got %+v, %v", results, err)
	}
	return results[0], history
}

func (s *scene) read(path string) string {
	s.t.Helper()
	content, err := os.ReadFile(path)
	s.must(err)
	return string(content)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (s *scene) stored() []Record {
	records, _ := store{stateDir: s.states}.load()
	return records
}

// outline gives each stack as "STACK LOCK PENDING WAIT_FOR", and then its commands, with the scene's folder left out.
func (s *scene) outline(advice report.Recovery) string {
	var lines []string
	for _, stack := range advice.Runs {
		lines = append(lines, fmt.Sprint(stack.Stack, " ", stack.Lock.State, " ", stack.PendingOperations, " ", stack.WaitFor))
		for _, step := range stack.Steps {
			if step.Command != "" {
				lines = append(lines, strings.NewReplacer(" PULUMI_HOME="+s.root+"/pulumi", "", s.root, "").Replace(step.Command))
			}
		}
	}
	return strings.Join(lines, "\n")
}

func (s *scene) expect(advice report.Recovery, want ...string) {
	s.t.Helper()
	if got := s.outline(advice); got != strings.Join(want, "\n") {
		s.t.Errorf("got:\n%s\nwant:\n%s\nfrom %+v", got, strings.Join(want, "\n"), advice)
	}
}
