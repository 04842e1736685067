package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/reaperd/reaperd/internal/daemon"
	"github.com/reaperd/reaperd/pkg/policy"
)

type runFlags struct {
	dryRun         bool
	grace, logFile string
}

func newRunCommand(flags *globalFlags) *cobra.Command {
	var own runFlags
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the daemon in the foreground",
		Long: `Scan every few seconds, and end each process that has stayed orphaned for a waiting time, called its grace.
It gets SIGTERM, and then SIGKILL if it does not exit. Without root this covers only your own processes.
To run it in the background, use "reaperd service install".

SIGHUP reloads the config. SIGINT and SIGTERM stop the daemon. It serves a status page, /metrics,
/healthz and /status on 127.0.0.1:7327 unless the config says otherwise.`,
		Example: "  reaperd run --dry-run\n  reaperd run --config /etc/reaperd/config.yaml",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return runDaemon(cmd, flags, own) },
	}
	cmd.Flags().BoolVar(&own.dryRun, "dry-run", false, "log what would be ended, and end nothing")
	cmd.Flags().StringVar(&own.grace, "grace", "", "wait this `DURATION` before ending any orphan, such as 30s")
	cmd.Flags().StringVar(&own.logFile, "log-file", "",
		fmt.Sprintf("log to `FILE` in place of stderr, rotated at %d MB with one old copy", daemon.LogFileMegabytes))
	return cmd
}

func runDaemon(cmd *cobra.Command, flags *globalFlags, own runFlags) (err error) {
	// This comes first, since an early SIGHUP would otherwise kill the daemon. So would SIGPIPE, when the log's reader
	// goes away.
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()

	logTo := cmd.ErrOrStderr()
	if own.logFile != "" {
		logTo, err = daemon.OpenLogFile(own.logFile)
		if err != nil {
			return fmt.Errorf("--log-file: %w", err)
		}
	}
	override, err := own.parseOverride(cmd)
	if err != nil {
		return err
	}
	loaded, err := flags.loadToAct()
	if err != nil {
		return err
	}
	if err := checkForDaemon(loaded); err != nil {
		return err
	}
	log, level, queue := newLogger(logTo, loaded.Policy)
	options := daemon.Options{Config: loaded, Override: override, Log: log, LogLevel: level, DroppedLogLines: queue.Dropped}
	return daemon.RunAsService(ctx, options, reload)
}

// parseOverride returns a function that applies the flags to a policy.
func (f runFlags) parseOverride(cmd *cobra.Command) (override func(*policy.Policy) *policy.Policy, err error) {
	hasGrace := cmd.Flags().Changed("grace")
	var grace time.Duration
	if hasGrace {
		grace, err = parseDurationFlag("--grace", f.grace)
	}
	return func(p *policy.Policy) *policy.Policy {
		p.DryRun = p.DryRun || f.dryRun
		if hasGrace {
			return p.WithGrace(grace)
		}
		return p
	}, err
}
