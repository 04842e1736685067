//go:build linux && root

package fleet

import (
	"context"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/test/internal/harness"
)

// run runs a program at the top of the repository, and returns its output. It must succeed.
func run(t *testing.T, w *harness.World, stdin, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stdin = harness.Repository(), w.Environ(), strings.NewReader(stdin)
	result := w.RunCommand(cmd)
	if result.Code != 0 {
		t.Fatalf("%v: %v", cmd.Args, result)
	}
	return result.Stdout
}

// get returns the code and the body of an answer, or 0 and the error.
func get(address string) (code int, body string) {
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return 0, err.Error()
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(content)
}
