package config

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyRootWrites(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := errors.Join(OnlyRootWrites("/bin/../bin/sh"), os.WriteFile(file, nil, 0o600), os.Chmod(file, 0o620)); err != nil {
		t.Fatal(err)
	}
	if err := OnlyRootWrites(file); err == nil || !strings.Contains(err.Error(), "root") {
		t.Errorf("a file that its group can write: %v", err)
	}
}
