package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// remoteVariable names a reaperd-remote to test in place of a fresh build.
const remoteVariable = "REAPERD_REMOTE_BINARY"

// WithRemote puts reaperd-remote beside reaperd. It is slow to link, so only the tests that reach a backend ask for it.
func WithRemote() Option { return Before(buildRemote) }

// RemoteBinary is the path of the reaperd-remote under test.
func RemoteBinary() string { return filepath.Join(Root(), "reaperd-remote") }

func buildRemote() error {
	if given := os.Getenv(remoteVariable); given != "" {
		return copyExecutable(given, RemoteBinary())
	}
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", RemoteBinary(), "./cmd/reaperd-remote")
	build.Dir = Repository()
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building reaperd-remote: %w\n%s", err, output)
	}
	return os.Chmod(RemoteBinary(), 0o755)
}
