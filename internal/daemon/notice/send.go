package notice

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/policy"
)

// sendTimeout is how long one notifier has for one notice.
const sendTimeout = 10 * time.Second

// The channels by which a notice can be sent.
const (
	ViaDesktop = "desktop"
	ViaCommand = "command"
)

// errNoDesktop is not reported as a failure when notify.desktop is "auto".
var errNoDesktop = errors.New("there is no desktop session that shows notices")

// Settings are the policy's notify keys.
type Settings struct {
	Desktop string // auto, true or false
	Command []string
}

// SettingsOf returns a policy's notify settings.
func SettingsOf(p *policy.Policy) Settings {
	return Settings{Desktop: p.NotifyDesktop, Command: p.NotifyCommand()}
}

// CheckSource refuses a command that someone other than root could have written for root to run.
func CheckSource(loaded config.Loaded) error {
	if len(loaded.Policy.NotifyCommand()) == 0 || os.Geteuid() != 0 {
		return nil
	}
	if err := config.OnlyRootWrites(loaded.Path); err != nil {
		return fmt.Errorf("%s: notify.command would run as root, so only root may be able to change this file, but %w", loaded.Path, err)
	}
	return nil
}

// Delivery is the result of sending one notice by one channel.
type Delivery struct {
	Via   string
	Event Event
	Err   error
}

// SendTest sends a notice that says it is a test.
func SendTest(ctx context.Context, settings Settings) []Delivery {
	return Send(ctx, settings, newNotice(Test, "This is a test. Notices from reaperd reach you here.", false))
}

// Send sends a notice by each channel that the settings turn on, and waits for the results.
func Send(ctx context.Context, settings Settings, n Notice) (deliveries []Delivery) {
	try := func(send func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, sendTimeout)
		defer cancel()
		err := send(ctx)
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return fmt.Errorf("it took longer than %s", sendTimeout)
		}
		return err
	}
	auto := settings.Desktop == "auto"
	if settings.Desktop == "true" || (auto && os.Geteuid() != 0) {
		show := showByDBus
		if runtime.GOOS == "darwin" {
			show = macDesktop{console: "/dev/console", osascript: "/usr/bin/osascript"}.show
		}
		err := try(func(ctx context.Context) error { return show(ctx, "reaperd: "+string(n.Event), n.Text) })
		if !auto || !errors.Is(err, errNoDesktop) {
			deliveries = append(deliveries, Delivery{Via: ViaDesktop, Event: n.Event, Err: err})
		}
	}
	if len(settings.Command) > 0 {
		err := try(func(ctx context.Context) error { return runCommand(ctx, settings.Command, n) })
		deliveries = append(deliveries, Delivery{Via: ViaCommand, Event: n.Event, Err: err})
	}
	return deliveries
}

// runCommand runs notify.command with the notice on its input. It discards the output, and its errors name only the
// program, because the arguments may hold a secret such as a webhook's URL.
func runCommand(ctx context.Context, command []string, n Notice) error {
	program, err := exec.LookPath(command[0])
	if err == nil {
		program, err = filepath.Abs(program)
	}
	if err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		if err := config.OnlyRootWrites(program); err != nil {
			return fmt.Errorf("root does not run a program that others can change: %w", err)
		}
	}
	var line bytes.Buffer
	if err := json.NewEncoder(terminal.SafeJSON{Writer: &line}).Encode(n); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, program, command[1:]...)
	cmd.Stdin = &line
	cmd.WaitDelay = time.Second
	// Everything that the command starts is in its new session, so a hung script can be ended with all its children.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return kill.EndOwnSession(cmd.Process.Pid) }
	// The service manager's socket is for the daemon alone.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "NOTIFY_SOCKET=") })
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", program, err)
	}
	return nil
}
