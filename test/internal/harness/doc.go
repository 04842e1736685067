// Package harness tests the built reaperd against real processes.
//
//	func TestMain(m *testing.M) { harness.Main(m) }
//
//	func TestOrphanEnds(t *testing.T) {
//		w := harness.New(t)               // a folder, and a config limited to it, with short timings
//		w.Configure("term_timeout: 1s")   // optional: replaces or adds top-level keys
//		live := w.StartUpdate(harness.UpdateSpec{Stack: "prod", Provider: true})
//		dead := w.StartUpdate(harness.UpdateSpec{Program: harness.Spec{IgnoreSignals: true}})
//		dead.Crash(harness.EngineAndHost) // or: program := w.StartOrphan(harness.Spec{})
//
//		d := w.StartDaemon()              // or: w.Run("reap", "--now"), w.Scan()
//		dead.Program.WaitGone()
//		d.WaitMetric(1, "reaperd_reaped_total", `signal="SIGKILL"`)
//		d.WaitScans(3)
//		live.AssertUntouched()            // every member is alive and recorded no signal
//	}
//
// # Isolation
//
// On Linux, each top-level test has its own pids, network, /tmp and /run, so tests share no variable. Its subtests
// share all of those. Start programs with [World.Environ], which keeps them from the user's ~/.pulumi and from the
// host's daemon on any system.
//
// # Stand-ins
//
// A stand-in is a copy of the test binary with the arguments of a [Spec]. It records each signal, and the test drives
// it through a named pipe, which reaperd's proofs and guards do not look at. Build any tree by hand:
//
//	cli := w.Start(harness.Spec{Argv: []string{"pulumi", "up"}, Session: true})
//	engine := cli.Listen(harness.AnyPort)
//	plugin := cli.Start(harness.Spec{Argv: []string{"pulumi-resource-aws", engine}, Group: true, Streams: harness.Pipes})
//	cli.Kill()
//
// Clean-up ends what the test started, by pid and start time. Stand-ins also exit when the test binary dies.
//
// # Containers
//
// [Spec.Container] gives a stand-in PID and network namespaces of its own; start an update below it with
// [UpdateSpec.Parent]. For a container that something else runs, bind [Root] into it at the same path and enter it with
// [Spec.Via] (nsenter, systemd-run, …). Pids are always those that the test sees.
package harness
