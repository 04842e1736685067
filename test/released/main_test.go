// Package released holds reaperd to what its releases offered. The lists and files in testdata were made by these tests,
// in the source of each release:
//
//	go test ./test/released -add NAME
//
// All that is listed must still be there, and more may be. So add to them only for a new release, and never for a change.
package released

import (
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

var newRelease = flag.String("add", "", "add this source to testdata, as the release with this `name`")

func TestMain(m *testing.M) { h.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

// matching stops the test if no file matches, since a loop over none would pass.
func matching(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	must(t, err)
	if len(paths) == 0 {
		t.Fatalf("no file matches %s", pattern)
	}
	return paths
}

// addLines keeps the lines of earlier releases.
func addLines(t *testing.T, path string, added []string) {
	t.Helper()
	earlier, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		must(t, err)
	}
	lines := slices.Clone(added)
	for line := range strings.Lines(string(earlier)) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	slices.Sort(lines)
	write(t, path, strings.Join(slices.Compact(lines), "\n")+"\n")
}

// includes fails for each line of a list that is not among the current ones.
func includes(t *testing.T, list string, current []string) {
	t.Helper()
	path := "testdata/" + list + ".txt"
	if *newRelease != "" {
		addLines(t, path, current)
	}
	for line := range strings.SplitSeq(strings.TrimSpace(read(t, path)), "\n") {
		if !slices.Contains(current, line) {
			t.Errorf("%s: released, and now gone or changed: %s", list, line)
		}
	}
}
