package notice

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/godbus/dbus/v5"
)

const notifications = "org.freedesktop.Notifications"

// showByDBus connects anew each time, since a session can come and go while the daemon runs.
func showByDBus(ctx context.Context, title, text string) error {
	// The library's own search would start a bus where there is none.
	address := os.Getenv("DBUS_SESSION_BUS_ADDRESS")
	folder := os.Getenv("XDG_RUNTIME_DIR")
	if address == "" && filepath.IsAbs(folder) {
		address = "unix:path=" + dbus.EscapeBusAddressValue(filepath.Join(folder, "bus"))
	}
	if address == "" || strings.Contains(address, "autolaunch:") {
		return fmt.Errorf("%w: $DBUS_SESSION_BUS_ADDRESS names no bus", errNoDesktop)
	}
	bus, err := dbus.Connect(address, dbus.WithContext(ctx))
	if err != nil {
		return fmt.Errorf("%w: %w", errNoDesktop, err)
	}
	defer bus.Close()
	server := bus.Object(notifications, "/org/freedesktop/Notifications")

	// The text is escaped for a server that reads markup, which could turn a folder's name into a link. Any other
	// server would show the escapes.
	var capabilities []string
	err = server.CallWithContext(ctx, notifications+".GetCapabilities", 0).Store(&capabilities)
	if err != nil || slices.Contains(capabilities, "body-markup") {
		text = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text)
	}
	const (
		replacesNone  = uint32(0)
		defaultExpiry = int32(-1)
	)
	err = server.CallWithContext(ctx, notifications+".Notify", 0,
		"reaperd", replacesNone, "", title, text, []string{}, map[string]dbus.Variant{}, defaultExpiry).Err
	refusal, ok := errors.AsType[dbus.Error](err)
	if ok && refusal.Name == "org.freedesktop.DBus.Error.ServiceUnknown" {
		return fmt.Errorf("%w: nothing on the bus offers %s", errNoDesktop, notifications)
	}
	return err
}
