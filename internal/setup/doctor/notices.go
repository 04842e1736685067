package doctor

import (
	"context"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/reaperd/reaperd/internal/daemon/notice"
	"github.com/reaperd/reaperd/internal/setup/config"
)

// CheckNotices checks that the daemon would accept the `notify` keys. If send is set, it also sends a test notice to
// the desktop and the command, where they are turned on.
func CheckNotices(ctx context.Context, configFlag string, send bool) (findings Findings) {
	const check = "notices"
	loaded, err := config.Load(configFlag)
	if err != nil {
		return nil // Examine reports it
	}
	if err := notice.CheckSource(loaded); err != nil {
		return Findings{{Level: Fault, Check: check, Detail: err.Error(), Fix: "give the file and its folders to root, or take notify.command out"}}
	}
	if !send {
		return nil
	}
	fixes := map[string]string{
		notice.ViaDesktop: "run it as the user who is logged in at the desktop, or set notify.desktop to auto or false",
		notice.ViaCommand: "run notify.command yourself, with a line of JSON on its input, to see what it prints",
	}
	// The command has a session of its own, which a Ctrl-C would not reach.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	for _, delivery := range notice.SendTest(ctx, notice.SettingsOf(loaded.Policy)) {
		finding := Finding{Level: OK, Check: check, Detail: "sent a test notice to the " + delivery.Via}
		if delivery.Via == notice.ViaDesktop {
			finding.Detail += desktopHint(runtime.GOOS)
		}
		if delivery.Err != nil {
			finding = Finding{Level: Fault, Check: check, Detail: "cannot send to the " + delivery.Via + ": " + delivery.Err.Error(), Fix: fixes[delivery.Via]}
		}
		findings = append(findings, finding)
	}
	if len(findings) == 0 {
		return Findings{{Level: Warning, Check: check, Detail: "there is nowhere to send a notice", Fix: "set notify.command, or run it as a user in a desktop session"}}
	}
	return findings
}

// desktopHint says what to do if the test notice did not appear. macOS reports success even when it shows nothing.
func desktopHint(system string) string {
	if system != "darwin" {
		return ""
	}
	return "\nOn macOS notices come from Script Editor, and need its permission. " +
		"If none appeared, allow Script Editor in System Settings, Notifications."
}
