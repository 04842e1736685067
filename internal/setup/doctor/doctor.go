// Package doctor finds out why reaperd would not do its job on this host, and says what to do about it.
// It changes nothing, and signals no process but children of its own.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"

	"github.com/shirou/gopsutil/v3/common"
	"github.com/shirou/gopsutil/v3/host"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/kill"
	"github.com/reaperd/reaperd/pkg/scan"
)

// Level is how bad a finding is.
type Level string

// A warning is a limit that may be intended. A fault keeps orphans from being ended.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Fault   Level = "fault"
)

// Finding is the result of one check. Every warning and fault has a Fix.
type Finding struct {
	Level  Level
	Check  string
	Detail string
	Fix    string
}

// Findings are in the order of their checks.
type Findings []Finding

// Examine runs every check.
func Examine(ctx context.Context, configFlag string) Findings {
	// gopsutil must read the same /proc as reaperd does, whatever $HOST_PROC says.
	ctx = context.WithValue(ctx, common.EnvKey, common.EnvMap{common.HostProcEnvKey: "/proc"})
	loaded, configErr := config.Load(configFlag)
	findings := slices.Concat(
		Findings{describeHost(ctx)},
		judgeConfig(loaded, configErr, config.CheckSudo(configFlag)),
		checkPrivileges(),
		checkReaders(ctx),
		Findings{judgeSignalling(kill.Method())},
	)
	services, startDaemon, serviceFindings := checkServices(ctx)
	findings = append(findings, serviceFindings...)
	if configErr != nil {
		return findings // without a policy there is no telling which state folder is meant
	}
	return append(findings, checkOwnDaemon(ctx, loaded, services, startDaemon)...)
}

func describeHost(ctx context.Context) Finding {
	// Whatever cannot be read is left out: nothing depends on it.
	platform, _, release, _ := host.PlatformInformationWithContext(ctx)
	kernel, _ := host.KernelVersionWithContext(ctx)
	detail := fmt.Sprintf("reaperd %s on %s %s (%s/%s %s)", report.Version(), platform, release, runtime.GOOS, runtime.GOARCH, kernel)
	return Finding{Level: OK, Check: "host", Detail: strings.Join(strings.Fields(detail), " ")}
}

func judgeConfig(loaded config.Loaded, loadErr, sudoErr error) Findings {
	const check = "config"
	if loadErr != nil {
		return Findings{{Level: Fault, Check: check, Detail: loadErr.Error(), Fix: "correct the file until `reaperd config check` passes"}}
	}
	findings := Findings{{Level: OK, Check: check, Detail: loaded.Source()}}
	if sudo, ok := errors.AsType[config.SudoError](sudoErr); ok {
		findings = append(findings, Finding{Level: Warning, Check: check, Detail: sudo.Problem + ", so `reaperd run` and `reaperd reap` refuse to start", Fix: sudo.Fix})
	}
	return findings
}

func judgeSignalling(method string, atomic bool) Finding {
	if atomic {
		return Finding{Level: OK, Check: "signals", Detail: "sent by " + method + ", so none can hit a reused pid"}
	}
	return Finding{
		Level: Warning, Check: "signals", Detail: "sent after a " + method + ", which leaves an instant in which the pid could be reused",
		Fix: "use Linux 5.3 or later with pidfd_open and pidfd_send_signal allowed, or macOS 14.2 or later",
	}
}

func checkReaders(ctx context.Context) Findings {
	const fix = "run it outside any sandbox that hides /proc or sockets, with the loopback interface up; otherwise report this output as a bug"
	scanner, err := scan.New()
	if err != nil {
		return Findings{{Level: Fault, Check: "processes", Detail: err.Error(), Fix: fix}}
	}
	findings := append(Findings{checkProcessCount(ctx, scanner)}, checkVisibility()...)
	if err := kill.SelfTest(scanner); err != nil {
		return append(findings, Finding{Level: Fault, Check: "self-test", Detail: err.Error() + "; until this passes, reaperd ends nothing", Fix: fix})
	}
	return append(findings, Finding{Level: OK, Check: "self-test", Detail: "it finds its own process, arguments, listener and pipe"})
}

// Count gives the number of findings of a level.
func (f Findings) Count(level Level) int {
	n := 0
	for _, finding := range f {
		if finding.Level == level {
			n++
		}
	}
	return n
}

// Write prints the findings for a person.
func (f Findings) Write(w io.Writer) error {
	var table terminal.Table
	for _, finding := range f {
		level := string(finding.Level)
		check := finding.Check
		for line := range strings.Lines(finding.Detail) {
			table.Row(level, check, strings.TrimSpace(line))
			level = ""
			check = ""
		}
		if finding.Fix != "" {
			table.Row("", "", "fix: "+finding.Fix)
		}
	}
	if err := table.Write(w); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "\n%s, %s.\n",
		terminal.Count(f.Count(Fault), "fault", "faults"), terminal.Count(f.Count(Warning), "warning", "warnings"))
	return err
}
