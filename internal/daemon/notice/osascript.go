package notice

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// macDesktop names the files by which macOS shows a notice.
type macDesktop struct{ console, osascript string }

func (m macDesktop) show(ctx context.Context, title, text string) error {
	// Whoever is logged in at the screen owns the console.
	var console syscall.Stat_t
	err := syscall.Stat(m.console, &console)
	if err != nil || int(console.Uid) != os.Geteuid() {
		return fmt.Errorf("%w: this user is not logged in at the screen", errNoDesktop)
	}
	// The script is fixed and the text is an argument, so no text is read as AppleScript. The title comes first and
	// ends osascript's options, so the text may start with a dash.
	return exec.CommandContext(ctx, m.osascript,
		"-e", "on run argv", "-e", "display notification (item 2 of argv) with title (item 1 of argv)", "-e", "end run",
		title, text).Run()
}
