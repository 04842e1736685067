//go:build linux && root

package recovery

import (
	"errors"
	"os"
	"os/exec"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool/tools"
)

// containerRun is a live run whose engine sees an empty folder in place of the one at that path.
func (s *scene) containerRun(covered string) report.Run {
	engine := exec.Command("unshare", "--mount", "sh", "-ec", `mount -t tmpfs none "$0"; echo; exec cat`, covered)
	engine.Stderr = os.Stderr
	stdin, err := engine.StdinPipe()
	s.must(err)
	stdout, err := engine.StdoutPipe()
	s.must(errors.Join(err, engine.Start()))
	s.t.Cleanup(func() { s.must(errors.Join(stdin.Close(), engine.Wait())) })
	_, err = stdout.Read(make([]byte, 1))
	s.must(err)
	run := s.run("a", "running", "dev")
	run.EnginePID = engine.Process.Pid
	return run
}

func TestARecordNotesThatAContainerHasItsOwnBackendFolder(t *testing.T) {
	s := newScene(t)
	run := s.containerRun(s.backend)
	s.record(statusOf(run))
	if stored := s.stored(); len(stored) != 1 || !stored[0].OtherFolder {
		t.Errorf("got %+v", stored)
	}
	if _, err := tools.Of(&run).InFlight(run); err == nil {
		t.Error("what is in flight was read from the folder here")
	}
}

func TestTheLoginHereIsNotTakenForAContainers(t *testing.T) {
	for covered, want := range map[string]string{"/pulumi": "", "/state": "gs://here"} {
		s := newScene(t)
		login := s.write(s.root+"/pulumi/credentials.json", `{"current":"gs://here"}`)
		run := s.containerRun(s.root + covered)
		s.must(os.Chtimes(login, run.Started, run.Started))
		run.Backend = report.Backend{Home: s.root + "/pulumi"}
		s.record(statusOf(run))
		if stored := s.stored(); len(stored) != 1 || stored[0].Run.Backend.URL != want {
			t.Errorf("with its own %s: %+v", covered, stored)
		}
	}
}
