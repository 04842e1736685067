package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/internal/daemon"
	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/setup/service"
	"github.com/reaperd/reaperd/internal/state"
)

const serviceCheck = "service"

// checkServices returns the services that are installed, of the caller's own and the system's. startDaemon is the fix
// to suggest if no daemon is running.
func checkServices(ctx context.Context) (installed []service.Status, startDaemon string, findings Findings) {
	var unreachable error
	for _, scope := range slices.Compact([]service.Scope{service.DefaultScope(), service.System}) {
		status, err := serviceStatus(ctx, scope)
		if err != nil && unreachable == nil {
			unreachable = err
		}
		if err == nil && status.Phase != service.NotInstalled {
			installed = append(installed, status)
			findings = append(findings, judgeService(status)...)
		}
	}
	startDaemon = "start `reaperd run` yourself, or from your own process supervisor"
	switch {
	case errors.Is(unreachable, service.ErrNoSystemd):
		findings = Findings{{Level: OK, Check: serviceCheck, Detail: "none, because this machine does not run systemd; reaperd works without one"}}
	case unreachable != nil:
		findings = append(findings, Finding{Level: Warning, Check: serviceCheck, Detail: unreachable.Error(), Fix: "start `reaperd run` yourself, or use `reaperd reap`; neither needs a service"})
	case installed == nil:
		findings = Findings{{Level: Warning, Check: serviceCheck, Detail: "not installed", Fix: "`reaperd service install`"}}
		startDaemon = "`reaperd service install`, or `reaperd run`"
	}
	return installed, startDaemon, findings
}

func serviceStatus(ctx context.Context, scope service.Scope) (service.Status, error) {
	s, err := service.New(service.NativeManager(), scope)
	if err != nil {
		return service.Status{}, err
	}
	return s.Status(ctx)
}

func judgeService(s service.Status) Findings {
	detail := fmt.Sprintf("the %s's service is %s", s.Scope, s.Summary())
	brewed := strings.HasPrefix(filepath.Base(s.File), "homebrew.")
	if brewed {
		detail = fmt.Sprintf("the %s's service, from Homebrew, is %s", s.Scope, s.Summary())
	}
	switchOn := ""
	if filepath.Ext(s.File) == ".plist" {
		switchOn = "turn reaperd on in System Settings, General, Login Items if it is off there, then "
	}
	restart := fmt.Sprintf("see `%s` for the cause, then `%s`", s.Logs, s.Command("restart"))
	finding := Finding{Level: OK, Check: serviceCheck, Detail: detail}
	switch {
	case s.Phase == service.Failed:
		finding = Finding{Level: Fault, Check: serviceCheck, Detail: detail, Fix: restart}
	case s.Phase == service.Stopped && s.Enabled:
		finding = Finding{Level: Fault, Check: serviceCheck, Detail: detail, Fix: switchOn + "`" + s.Command("start") + "`"}
	case !s.Enabled:
		finding = Finding{Level: Warning, Check: serviceCheck, Detail: detail + ", and does not start by itself", Fix: switchOn + "`" + s.Command("install") + "`"}
	case s.Phase == service.Starting:
		finding = Finding{Level: Warning, Check: serviceCheck, Detail: detail, Fix: "if that lasts, " + restart}
	}
	findings := Findings{finding}
	if brewed && s.Scope == service.System {
		findings = append(findings, Finding{Level: Warning, Check: serviceCheck, Detail: "root runs Homebrew's copy, which a user can replace",
			Fix: "`sudo brew services stop reaperd`, then " + installForAll})
	}
	if s.ConfigErr != nil && !errors.Is(s.ConfigErr, fs.ErrPermission) {
		findings = append(findings, Finding{Level: Fault, Check: serviceCheck, Detail: fmt.Sprintf("the %s's service cannot start with %v", s.Scope, s.ConfigErr),
			Fix: "correct the file, then `" + s.Command("restart") + "`"})
	}
	switch {
	case s.Daemon != nil:
		findings = append(findings, judgeDaemon(s.Daemon, restart, "`"+s.Command("install")+"` with the binary that it should run")...)
	case s.DaemonErr != nil:
		findings = append(findings, Finding{Level: Fault, Check: "daemon", Detail: fmt.Sprintf("the %s's daemon does not answer: %v", s.Scope, s.DaemonErr), Fix: restart})
	}
	return findings
}

// judgeDaemon reports on a running daemon. restart is the fix to suggest if it is in trouble, and upgrade the fix if it
// is of another version.
func judgeDaemon(d *report.Daemon, restart, upgrade string) Findings {
	const check = "daemon"
	name := fmt.Sprintf("pid %d", d.PID)
	if !d.Healthy {
		return Findings{{Level: Fault, Check: check, Detail: strings.Join(append([]string{name + " is not healthy"}, d.Problems...), "\n"), Fix: restart}}
	}
	detail := name + " is healthy, and serves no HTTP"
	if d.Listen != "" {
		detail = name + " is healthy, and serves http://" + d.Listen
	}
	findings := Findings{{Level: OK, Check: check, Detail: detail}}
	for _, problem := range d.Problems {
		findings = append(findings, Finding{Level: Warning, Check: check, Detail: name + ": " + problem, Fix: restart})
	}
	if d.DryRun {
		findings = append(findings, Finding{Level: Warning, Check: check, Detail: name + " is in a dry run, so it ends nothing",
			Fix: "when `reaperd history` shows only what should end, turn dry_run off and restart it"})
	}
	if d.Version != report.Version() {
		findings = append(findings, Finding{Level: Warning, Check: check, Detail: fmt.Sprintf("%s is version %s, and this is %s", name, d.Version, report.Version()), Fix: upgrade})
	}
	return findings
}

// checkOwnDaemon checks the caller's state folder. It also checks the daemon that commands would ask, unless that is
// one of the services.
func checkOwnDaemon(ctx context.Context, loaded config.Loaded, services []service.Status, startDaemon string) Findings {
	const check = "state"
	const fix = "set state_dir to a folder of your own"
	dir, err := loaded.StateDir()
	if err != nil {
		return Findings{{Level: Fault, Check: check, Detail: err.Error(), Fix: fix}}
	}
	if slices.ContainsFunc(services, func(s service.Status) bool { return s.StateDir == dir && s.Scope != service.DefaultScope() }) {
		// The configuration names the folder of the system's service, which the caller need not be able to write.
		return nil
	}
	if err := checkWritable(dir); err != nil {
		return Findings{{Level: Fault, Check: check, Detail: err.Error(), Fix: "correct its owner and mode, or " + fix}}
	}
	findings := Findings{{Level: OK, Check: check, Detail: dir}}
	status, socket, err := daemon.Locate(ctx, loaded)
	systemServiceRuns := slices.ContainsFunc(services, func(s service.Status) bool { return s.Scope == service.System && s.Phase == service.Running })
	if socket.System && systemServiceRuns {
		return findings // checkServices has judged that daemon
	}
	served := slices.ContainsFunc(services, func(s service.Status) bool { return s.StateDir == dir && s.Phase == service.Running })
	const restart = "see its log for the cause, then restart it"
	switch {
	case served:
	case err == nil:
		findings = append(findings, judgeDaemon(status.Daemon, restart, "restart it with the binary that it should run")...)
	case !errors.Is(err, state.ErrNoDaemon):
		findings = append(findings, Finding{Level: Fault, Check: "daemon", Detail: fmt.Sprintf("the one in %s does not answer: %v", socket.Dir, err), Fix: restart})
	case services == nil:
		findings = append(findings, Finding{Level: Warning, Check: "daemon", Detail: "none is running, so orphans stay until you run `reaperd reap`",
			Fix: startDaemon})
	}
	return findings
}

// checkWritable tries the folder or, if it is yet to be made, the one that it would be made in.
func checkWritable(dir string) error {
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir):
		return checkWritable(filepath.Dir(dir))
	case err != nil:
		return err
	case !info.IsDir():
		return fmt.Errorf("%s is not a folder", dir)
	}
	if err := unix.Access(dir, unix.W_OK|unix.X_OK); err != nil {
		return fmt.Errorf("cannot write to %s: %w", dir, err)
	}
	return nil
}
