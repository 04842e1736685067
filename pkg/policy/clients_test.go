package policy

import (
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

// loneServer is a child of a crashed deploy that has outlived all the rest of it.
type loneServer struct {
	*row
	w      *world
	client *row
}

func newLoneServer(t *testing.T) loneServer {
	w, d := running(t, "")
	server := w.quietChild(d.program, "server")
	w.listen(server, loopback(43000))
	w.age(longIdle)
	w.kill(d.cli)
	w.look().look().condemn(d.host, d.program)
	for _, f := range w.findings.Processes {
		if f.Verdict == verdict.Orphaned && f.Process.PID != server.PID {
			w.kill(w.rows[f.Process.PID])
		}
	}
	w.look().expect(verdict.Orphaned, server)
	return loneServer{row: server, w: w, client: d.shell}
}

func (s loneServer) connectClient() (disconnect func()) {
	listener := s.sockets
	s.w.connect(s.client, s.row, loopback(43000))
	s.w.look().expectGuarded(s.row, "no-client")
	return func() { s.sockets, s.client.sockets = listener, nil }
}

func TestWorkCountsAgainOnceAClientHasCancelledSIGKILL(t *testing.T) {
	s := newLoneServer(t)
	s.w.judge.NoteSignalled(s.ID)
	disconnect := s.connectClient()
	disconnect()
	s.w.pass(longIdle, func() { s.written++ })
	s.w.expectGuarded(s.row, verdict.NotWorking)
}

// The look just before SIGKILL is at one run only.
func TestWorkCountsAgainIfOnlyTheLastLookSawTheClient(t *testing.T) {
	s := newLoneServer(t)
	s.w.judge.NoteSignalled(s.ID)
	listener := s.sockets
	s.w.connect(s.client, s.row, loopback(43000))
	s.w.lookWith(&s.w.judge, []string{s.w.finding(s.row).Run})
	s.sockets, s.client.sockets = listener, nil
	s.w.pass(longIdle, func() { s.written++ })
	s.w.expectGuarded(s.row, verdict.NotWorking)
}

func TestItsOwnCleanUpDoesNotMakeAStubbornChildsLoggingWork(t *testing.T) {
	s := newLoneServer(t)
	s.w.condemn(s.row)
	s.w.judge.NoteSignalled(s.ID)
	cleanup := s.w.quietChild(s.row, "cleanup")
	cleanup.written++
	s.w.look().expectGuarded(s.row, verdict.NotWorking)
	s.w.kill(cleanup)
	s.w.pass(time.Minute, func() { s.written++ })
	s.w.expect(verdict.Orphaned, s.row)
}

func TestChildIsSampledWhileItsProgramHasAClient(t *testing.T) {
	w, d := crashed(t, "")
	child := w.quietChild(d.program, "worker")
	w.listen(d.program, loopback(43000))
	w.connect(d.shell, d.program, loopback(43000))
	w.look().expectGuarded(child, "follows")
	if !w.finding(child).NeedsSampling {
		t.Error("its quiet period would run out while nothing looked for brief work")
	}
}

func TestServerGetsItsQuietPeriodAfterALongClient(t *testing.T) {
	s := newLoneServer(t)
	s.written++
	s.w.look()
	disconnect := s.connectClient()
	s.w.pass(longIdle, func() {})
	disconnect()
	s.w.pass(9*time.Minute, func() {})
	s.w.expectGuarded(s.row, verdict.NotWorking)
	s.w.pass(2*time.Minute, func() {})
	s.w.expect(verdict.Orphaned, s.row)
}

func TestRecordStillSaysThatAServerWorksWhileItHasAClient(t *testing.T) {
	s := newLoneServer(t)
	s.wrote(3, 600)
	s.w.look()
	disconnect := s.connectClient()
	disconnect()
	records, _ := s.w.judge.Records()
	var reap Judge
	for _, record := range records {
		if record == nil {
			continue
		}
		if err := reap.Restore(record, 0); err != nil {
			t.Fatal(err)
		}
	}
	s.w.findings = s.w.lookWith(&reap, nil)
	s.w.expectGuarded(s.row, verdict.NotWorking)
}

func TestBackgroundJobOfAServerInUseIsNoOrphan(t *testing.T) {
	s := newLoneServer(t)
	s.connectClient()
	script := s.w.quietChild(s.row, "script")
	job := s.w.quietChild(script, "job")
	s.w.look()
	s.w.kill(script)
	s.w.look().look().expectSpared(job)
}
