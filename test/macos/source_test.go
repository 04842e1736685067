package macos_test

import (
	"bytes"
	"go/build"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// What builds only for macOS is what no test here has ever run. Comments and blank lines count too.
func TestLittleSourceBuildsOnlyForMacOS(t *testing.T) {
	const root, limit = "../..", 200
	builds := func(goos, path string) bool {
		context := build.Default
		context.GOOS = goos
		for _, context.GOARCH = range []string{"amd64", "arm64"} {
			if must(context.MatchFile(filepath.Split(path))) {
				return true
			}
		}
		return false
	}
	total, each := 0, map[string]int{}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != root && (path == root+"/test" || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case entry.Type().IsRegular() && !strings.HasSuffix(path, "_test.go") && builds("darwin", path) && !builds("linux", path):
			each[path] = bytes.Count(must(os.ReadFile(path)), []byte("\n"))
			total += each[path]
		}
		return nil
	})
	if t.Logf("%d lines: %v", total, each); err != nil || total == 0 || total >= limit {
		t.Errorf("want some, and fewer than %d (%v)", limit, err)
	}
}
