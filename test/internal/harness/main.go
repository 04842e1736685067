package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/reaperd/reaperd/internal/state"
)

const (
	// binaryVariable names a reaperd to test in place of a fresh build, such as one built with -race.
	binaryVariable = "REAPERD_BINARY"
	rootVariable   = "REAPERD_TEST_ROOT"
	roleVariable   = "REAPERD_TEST_ROLE"
	roleTests      = "isolated-tests"
)

// Option changes what [Main] does.
type Option func(*options)

type options struct {
	before     []func() error
	unisolated bool
	atOnce     int
}

// Before runs a step once, ahead of the tests, while the network is still in reach.
// The tests may run in another process: pass results through files or the environment.
func Before(step func() error) Option {
	return func(o *options) { o.before = append(o.before, step) }
}

// AtOnce lets that many top-level tests run side by side, each in its own namespaces. Without it they run in turn.
func AtOnce(tests int) Option {
	return func(o *options) { o.atOnce = tests }
}

// Unisolated keeps the tests in the caller's namespaces, for those that make a container of their own.
func Unisolated() Option {
	return func(o *options) { o.unisolated = true }
}

// Main is the body of TestMain, and does not return. It builds reaperd and runs the tests. On Linux, where the user may
// make namespaces, each top-level test has its own process, pids, network, /tmp and /run, which its subtests share.
// When started as a stand-in, it is one instead.
func Main(m *testing.M, opts ...Option) {
	code, err := dispatch(m, opts)
	if err != nil {
		fmt.Fprintln(os.Stderr, "harness:", err)
		code = 1
	}
	os.Exit(code)
}

func dispatch(m *testing.M, opts []Option) (int, error) {
	if files := os.Getenv(standInVariable); files != "" {
		return runStandIn(controlFiles(files))
	}
	// Under nohup, or in the background, these are ignored, and programs that the tests start would inherit that.
	for _, ignorable := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(ignorable) {
			signal.Notify(make(chan os.Signal, 1), ignorable)
		}
	}
	if Isolated() {
		return m.Run(), nil
	}
	if code, was, err := runInit(); was {
		return code, err
	}

	o := options{atOnce: 1}
	for _, opt := range opts {
		opt(&o)
	}
	if err := makeRoot(); err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(Root()) }()
	for _, step := range append([]func() error{buildReaperd}, o.before...) {
		if err := step(); err != nil {
			return 0, err
		}
	}
	if !o.unisolated {
		if code, ran := runEachAlone(o.atOnce); ran {
			return code, nil
		}
	}
	return m.Run(), nil
}

// Isolated reports whether the tests run in namespaces of their own.
func Isolated() bool { return os.Getenv(roleVariable) == roleTests }

// Root is the folder that holds the binaries and every [World]. All users can read it.
func Root() string { return os.Getenv(rootVariable) }

// Binary is the path of the reaperd under test.
func Binary() string { return filepath.Join(Root(), "reaperd") }

func standInBinary() string { return filepath.Join(Root(), "stand-in") }

// Repository is the top of the checkout.
func Repository() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	panic("the working directory is not inside the checkout")
}

func makeRoot() error {
	// Not $TMPDIR: on macOS it leaves too little of the 104 bytes that the path of a Unix socket may have.
	dir, err := os.MkdirTemp("/tmp", "reaperd-test-")
	if err != nil {
		return err
	}
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// A test that passes its own environment on must not reach the host's system socket or ~/.pulumi either.
	noHostPulumi := os.Setenv("PULUMI_HOME", filepath.Join(dir, "pulumi-home"))
	noHostSocket := os.Setenv(state.RuntimeDirVariable, filepath.Join(dir, "run"))
	if err := errors.Join(os.Chmod(dir, 0o755), os.Setenv(rootVariable, dir), noHostSocket, noHostPulumi); err != nil {
		return err
	}
	// Other users cannot reach the test binary where go test puts it.
	return copyExecutable(self, standInBinary())
}

func buildReaperd() error {
	if given := os.Getenv(binaryVariable); given != "" {
		return copyExecutable(given, Binary())
	}
	build := exec.Command("go", "build", "-buildvcs=false", "-o", Binary(), "./cmd/reaperd")
	build.Dir = Repository()
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building reaperd: %w\n%s", err, output)
	}
	return os.Chmod(Binary(), 0o755)
}

func copyExecutable(from, to string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return writeFile(to, content, 0o755)
}

// writeFile sets the mode whatever the umask is, since stand-ins may run as other users.
func writeFile(path string, content []byte, mode fs.FileMode) error {
	if err := os.WriteFile(path, content, mode); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}

// dependOnSources lists reaperd's source folders during the tests. That is how go test learns that a cached result
// is stale once they change: it does not see the build.
var dependOnSources = sync.OnceFunc(func() {
	_ = os.Getenv(binaryVariable)
	_, _ = os.ReadDir(Repository())
	for _, dir := range []string{"cmd", "internal", "pkg", "deploy"} {
		_ = filepath.WalkDir(filepath.Join(Repository(), dir), func(string, fs.DirEntry, error) error { return nil })
	}
})
