package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// requireToolsVariable, when it is not empty, makes a missing real tool fail its tests.
const requireToolsVariable = "REAPERD_REQUIRE_REAL_TOOLS"

// NeedRealTools skips the test unless all the programs, such as pulumi and sst, are on PATH.
// With $REAPERD_REQUIRE_REAL_TOOLS set it fails the test instead.
func NeedRealTools(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err == nil {
			continue
		}
		if os.Getenv(requireToolsVariable) != "" {
			t.Fatalf("%s is not on PATH, and $%s is set", program, requireToolsVariable)
		}
		t.Skipf("%s is not on PATH", program)
	}
}

// TakeTurns waits until no other test that gave the same name is running. A mutex would not do, since each
// top-level test can have a process of its own.
func TakeTurns(t T, name string) {
	t.Helper()
	lock, err := os.Create(filepath.Join(Root(), name+".turn"))
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() { _ = lock.Close() })
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		t.Fatalf("%v", err)
	}
}
