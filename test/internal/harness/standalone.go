package harness

import (
	"encoding/json"
	"flag"
	"log"
	"os"
	"path/filepath"
)

const standaloneCommand = "stand-in-update"

// Standalone is what `stand-in-update` prints: the members that are left, by the names "cli", "host", "program",
// "wrapper" and "provider".
type Standalone map[string]StandaloneMember

// StandaloneMember is one process of a [Standalone].
type StandaloneMember struct {
	PID int `json:"pid"`
	// Signals is a file with a line for each signal that it gets. The wrapper has none.
	Signals string `json:"signals,omitempty"`
}

func runStandalone(args []string) error {
	flags := flag.NewFlagSet(standaloneCommand, flag.ExitOnError)
	var spec UpdateSpec
	dir := flags.String("dir", ".", "the working directory, which also gets the stand-ins' files")
	crash := flags.String("crash", "", "engine-and-host, engine, engine-of-old-host or host (default: none)")
	flags.StringVar(&spec.Project, "project", "", "the project")
	flags.StringVar(&spec.Stack, "stack", "", "the stack")
	flags.BoolVar(&spec.Provider, "provider", false, "add a dynamic provider")
	if err := flags.Parse(args); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	work, err := filepath.Abs(*dir)
	if err != nil {
		return err
	}
	w := &World{
		Dir: work, Home: work, Patience: Patience,
		t: noTest{}, control: filepath.Join(work, ".stand-ins"), standIn: self, outlive: true,
	}
	w.makeDir(w.control)
	u := w.StartUpdate(spec)
	if *crash != "" {
		u.Crash(Crash(*crash))
	}
	names := map[*Process]string{u.CLI: "cli", u.Host: "host", u.Program: "program", u.Wrapper: "wrapper", u.Provider: "provider"}
	left := Standalone{}
	for _, p := range u.Members() {
		member := StandaloneMember{PID: p.PID}
		if p.files != "" {
			member.Signals = p.files.signals()
		}
		left[names[p]] = member
	}
	return json.NewEncoder(os.Stdout).Encode(left)
}

// noTest is the T of a standalone run: a failure ends it, and nothing is cleaned up.
type noTest struct{}

func (noTest) Helper()                           {}
func (noTest) Cleanup(func())                    {}
func (noTest) Failed() bool                      { return false }
func (noTest) Logf(format string, args ...any)   { log.Printf(format, args...) }
func (noTest) Errorf(format string, args ...any) { log.Fatalf(format, args...) }
func (noTest) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }
