package macos_test

import (
	"os"
	"testing"
	"time"

	"github.com/reaperd/reaperd/pkg/policy/verdict"
)

func TestAWorkingChildFinishesAndItsParentWaits(t *testing.T) {
	for name, start := range map[string]func(m *mac, job *process) (work func()){
		"a connection": func(m *mac, job *process) func() {
			job.Hold(m.ConnectOut("198.51.100.9:5432"))
			return func() {}
		},
		"a Unix connection": func(m *mac, job *process) func() {
			connect(job, m.ListenUnix("/tmp/.s.PGSQL.5432"), m.Launchd.Spawn(spec{Args: []string{"postgres"}}))
			return func() {}
		},
		"an open file": func(m *mac, job *process) func() {
			dump := m.Open("/tmp/dump.sql")
			job.Hold(dump)
			return func() { dump.Write(100) }
		},
		"a half-closed connection": func(m *mac, job *process) func() {
			request := m.ConnectOut("198.51.100.9:7000")
			job.Hold(request)
			return request.ShutDown
		},
		"a UDP connection": func(m *mac, job *process) func() {
			job.Hold(m.ConnectUDP("198.51.100.9:69"))
			return func() {}
		},
		"a UDP socket that is not connected": func(m *mac, job *process) func() {
			job.Hold(m.ConnectUDP("0.0.0.0:0"))
			return func() { job.Work(time.Millisecond) }
		},
		"a file that it reads": func(m *mac, job *process) func() {
			image := m.OpenToRead("/tmp/disk.img", 0)
			job.Hold(image)
			return func() { image.Write(100) }
		},
		"a file that it closes again": func(_ *mac, job *process) func() { return func() { job.Save(100) } },
	} {
		t.Run(name, func(t *testing.T) {
			onEachMac(t, me, func(t *testing.T, m *mac) {
				u := m.startUpdate(updateSpec{provider: true})
				job := m.startPiped(u.provider, m.Pipe, spec{Args: []string{"job"}})
				work := start(m, job)
				d := m.startDaemon(t)
				u.crash()
				for range 12 {
					work()
					d.run(time.Minute)
				}
				if row := d.expect(job, verdict.Protected, "working"); row.Working == "" || !row.LeftRunning {
					t.Errorf("it is shown as %+v", row)
				}
				d.expectSignals(signalled{u.program: term, u.esbuild: term})
				job.Exit()
				job.Collect()
				d.run(11 * time.Minute)
				d.expectSignals(signalled{u.program: term, u.esbuild: term, u.provider: term})
			})
		})
	}
}

func TestASpinningChildEndsAndAPortForwardGoesAtOnce(t *testing.T) {
	m := boot(options{})
	u := m.startUpdate(updateSpec{})
	null := m.Open(os.DevNull)
	spinner := u.program.Spawn(spec{Args: []string{"job"}, Files: files{null, null, null}})
	forward := m.startPiped(u.program, m.SocketPair, spec{Args: []string{"kubectl", "port-forward", "db", "5432"}})
	forward.Hold(m.Listen("127.0.0.1:5432"), m.ConnectOut("198.51.100.9:443"))
	d := m.startDaemon(t)
	u.crash()
	want := signalled{u.program: term, u.esbuild: term, forward: term}
	d.run(30 * time.Second)
	for range 9 {
		d.expectSignals(want)
		spinner.Work(time.Minute)
		d.run(time.Minute)
	}
	d.run(time.Minute)
	want[spinner] = term
	d.expectSignals(want)
}

func TestWhatAnotherProcessUsesStays(t *testing.T) {
	m := boot(options{})
	u := m.startUpdate(updateSpec{})
	null := m.Open(os.DevNull)
	read, write := m.Pipe()
	tee := u.program.Spawn(spec{Args: []string{"tee"}, Files: files{read, null, null}})
	u.shell.Spawn(spec{Args: []string{"build"}, Files: files{null, write, null}})
	listener := m.Listen("127.0.0.1:5432")
	server := u.program.Spawn(spec{Args: []string{"postgres"}, Files: files{null, null, null, listener}})
	connect(u.shell, listener, server.Spawn(spec{Args: []string{"postgres"}, NewSession: true, Files: files{null}}))
	d := m.startDaemon(t)
	u.crash()
	d.run(25 * time.Minute)
	d.expect(tee, verdict.Protected, "its stdin is connected to build")
	d.expect(server, verdict.Protected, "serves a client")
	d.expectSignals(signalled{u.program: term, u.esbuild: term})
}

func TestAServerStaysUntilItsHalfClosedClientHasGone(t *testing.T) {
	m := boot(options{})
	u := m.startUpdate(updateSpec{})
	listener := m.Listen("127.0.0.1:7000")
	client, accepted := listener.Accept()
	u.program.Hold(listener, accepted)
	u.shell.Hold(client)
	client.ShutDown()
	d := m.startDaemon(t)
	u.crash()
	d.run(time.Minute)
	d.expect(u.program, verdict.Protected, "serves a client")
	u.shell.Close(client)
	d.run(time.Minute)
	d.expectSignals(signalled{u.program: term, u.esbuild: term})
}
