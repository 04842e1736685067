package doctor

import (
	"strings"
	"testing"
)

func TestOnlyMacOSIsToldOfScriptEditor(t *testing.T) {
	if !strings.Contains(desktopHint("darwin"), "Script Editor") || desktopHint("linux") != "" {
		t.Errorf("macOS: %q, Linux: %q", desktopHint("darwin"), desktopHint("linux"))
	}
}
