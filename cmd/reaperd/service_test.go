package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTheServiceMakesALogThatLaunchdCreatedPrivate(t *testing.T) {
	log := filepath.Join(t.TempDir(), "reaperd.log")
	if err := os.WriteFile(log, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	// The missing policy stops it before a daemon starts.
	if _, _, err := runWithConfigFile(filepath.Join(t.TempDir(), "missing.yaml"), "service", "run", "--log-file", log); err != nil {
		t.Fatal(err)
	}
	info, err := os.Stat(log)
	if err != nil {
		t.Fatal(err)
	}
	if mode := info.Mode().Perm(); mode != 0o600 {
		t.Errorf("its mode is %o", mode)
	}
}
