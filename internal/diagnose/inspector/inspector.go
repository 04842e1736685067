// Package inspector asks a running Node program what it is stuck on, through the inspector that SIGUSR1 opens.
//
// While that port is open, any local user can run code in the program. So no signal is sent before a second process
// stands ready to close the port, whatever becomes of the first.
package inspector

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	openPatience   = 5 * time.Second
	answerPatience = 20 * time.Second
	closePatience  = 5 * time.Second
)

var (
	errExited  = errors.New("the program has exited")
	errNotOpen = errors.New("its inspector did not open: the program is inside a blocking call such as execSync, or handles SIGUSR1 itself")
	errTooSlow = errors.New("it may be inside a blocking call such as execSync")
)

// Inspect calls sendSignal, which must send the target SIGUSR1 or return an error. It then asks its questions and closes
// the port. With an error too, the result names the process that was left to close the port, if there is one.
func Inspect(ctx context.Context, target Target, sendSignal func() error) (report.Inspection, error) {
	p, err := newPort()
	if err != nil {
		return report.Inspection{}, err
	}
	p.Process = target.Process
	p.Expected = target.Address.Port()
	p.Earlier = target.listeners
	closer, err := startCloser(p)
	if err != nil {
		return report.Inspection{}, fmt.Errorf("nothing was sent, since the process that closes the port did not start: %w", err)
	}
	if err := sendSignal(); err != nil {
		closer.dismiss()
		return report.Inspection{}, err
	}

	answer, err := connectAndAsk(ctx, p)
	found := report.Inspection{Running: answer.Running, Holders: answer.Holders, Resources: answer.Resources}

	closedForGood := false
	if !errors.Is(err, errNotOpen) {
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), closePatience)
		defer cancel()
		closedForGood, _ = p.close(closing) // what it cannot do in time is the closer's
	}
	if closedForGood {
		closer.dismiss()
		return found, err
	}
	closer.handOver()
	found.CloserPID = closer.pid
	found.PortOpen = p.found.IsValid()
	return found, err
}

func connectAndAsk(ctx context.Context, p *port) (report.Inspection, error) {
	opening, cancel := context.WithTimeoutCause(ctx, openPatience, errNotOpen)
	defer cancel()
	s, err := p.await(opening)
	if errors.Is(err, proc.ErrGone) {
		return report.Inspection{}, errExited
	}
	if err != nil {
		return report.Inspection{}, err
	}
	defer s.hangUp()
	if !p.found.Addr().IsLoopback() {
		return report.Inspection{}, errors.New("the program opened its inspector to the network, so nothing was asked")
	}
	asking, cancel := context.WithTimeoutCause(ctx, answerPatience, errTooSlow)
	defer cancel()
	return askWhereStuck(asking, s)
}
