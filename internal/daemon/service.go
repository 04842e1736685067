package daemon

import (
	"context"
	"os"

	"github.com/kardianos/service"
)

// program is the daemon as kardianos/service starts and stops it.
type program struct {
	options Options
	daemon  *Daemon
}

func (p *program) Start(service.Service) (err error) {
	p.daemon, err = Start(p.options)
	return err
}

func (p *program) Stop(service.Service) error {
	p.daemon.Close()
	return nil
}

// RunAsService starts a daemon, runs it until the context ends, and closes it. Each value on the channel reloads the policy.
func RunAsService(ctx context.Context, options Options, reload <-chan os.Signal) error {
	if os.Getenv("GOGC") == "" {
		limitGarbage(0)
	}
	p := &program{options: options}
	// The library's own wait cannot reload, and listens for signals only once Start has returned.
	wait := func() { p.daemon.Run(ctx, reload) }
	managed, err := service.New(p, &service.Config{Name: "reaperd", Option: service.KeyValue{"RunWait": wait}})
	if err != nil {
		return err
	}
	return managed.Run()
}
