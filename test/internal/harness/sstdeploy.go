package harness

import (
	"path/filepath"
	"time"
)

// SSTDeploy is a tree of stand-ins as SST 4.17.1 has it while it deploys shop/dev:
//
//	SST        leads the session, listens on Server, holds the event log open, collects no helper
//	└─ CLI     leads a group, works in Backend.Dir, writes to a file
//	   └─ …    as in [Update], with a provider and esbuild
type SSTDeploy struct {
	*Update
	SST     *Process
	Server  string
	Backend FileBackend
	// LockFile is sst's lock on the stage, in a local home.
	LockFile string
}

// StartSSTDeploy starts a deploy of the app in the World's folder "app", below the parent if there is one.
func (w *World) StartSSTDeploy(parent *Process) *SSTDeploy {
	w.t.Helper()
	const id = "fe5d51d45e2f03fe1d6be2ef"
	app, home := w.Path("app"), filepath.Join(w.Home, ".config/sst")
	d := &SSTDeploy{
		Backend:  w.NewFileBackend(filepath.Join(app, ".sst/pulumi", id)),
		LockFile: filepath.Join(home, "state/lock/shop/dev.json"),
	}
	// The lock is dated ahead, since sst is older than its lock and has yet to be started.
	d.Backend.write(d.LockFile, `{"created":"`+time.Now().Add(time.Minute).Format(time.RFC3339)+`","updateID":"`+id+`","command":"deploy"}`)
	d.Backend.write(filepath.Join(home, "state/update/shop/dev", id+".json"), "{}")
	w.makeDir(filepath.Join(d.Backend.Dir, ".pulumi/locks"))
	spec := Spec{Argv: []string{app + "/node_modules/sst-linux-x64/bin/sst", "deploy"}, Dir: app, KeepZombies: true}
	if parent == nil {
		spec.Session = true
		d.SST = w.Start(spec)
	} else {
		spec.Streams = Inherited
		d.SST = parent.Start(spec)
	}
	d.Server = d.SST.Listen(AnyPort)
	eventLog := filepath.Join(d.Backend.Dir, "eventlog.json")
	d.SST.Hold(eventLog)
	d.Update = w.StartUpdate(UpdateSpec{Parent: d.SST, Provider: true, Esbuild: true, esbuildAt: app + "/.sst/platform", CLI: Spec{
		Argv: []string{home + "/bin/pulumi", "up", "--yes", "-f", "--stack", "organization/shop/dev", "--non-interactive", "--event-log", eventLog},
		Env:  []string{"SST_SERVER=http://" + d.Server, d.Backend.Env(), "PULUMI_HOME=" + home},
		Dir:  d.Backend.Dir, Group: true, Streams: File,
	}})
	d.CLI.Hold(eventLog)
	return d
}

// Build makes the program call sst, which starts the helper of a function's nodejs.plugins and never answers.
func (d *SSTDeploy) Build() (helper *Process) {
	d.SST.world.t.Helper()
	d.Program.Connect(d.Server)
	AwaitNextTick()
	return d.SST.Start(Spec{Argv: []string{"node", "--no-warnings", ".sst/platform/functions/nodejs-runtime/plugin.mjs", "plugins.mjs"}, Streams: Pipes})
}
