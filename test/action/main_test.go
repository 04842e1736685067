// Package action runs the GitHub Action: under act, in the files with the build tag `root`, and otherwise under a replay of
// what GitHub's own runner does.
package action

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

func TestMain(m *testing.M) {
	runIfStandIn()
	h.Main(m, h.AtOnce(4))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), 0o755))
}

// readFile returns nothing for a file that is missing.
func readFile(path string) string {
	content, _ := os.ReadFile(path)
	return string(content)
}

func assertContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func environment(w *h.World) []string {
	return append(w.Environ(), "PATH="+w.Path("bin")+":"+os.Getenv("PATH"))
}
