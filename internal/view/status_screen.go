package view

import (
	"context"
	"encoding/json"
	"io"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// askEvery is how often `status --watch` asks the daemon.
const askEvery = time.Second

// StatusScreen shows a daemon's status for `reaperd status`, once or for as long as a person watches.
type StatusScreen struct {
	Reader Reader
	Filter report.Filter
	// OwnConfig is the path of the command's own policy file.
	OwnConfig string
	Ask       func(context.Context) (*report.Status, error)

	// Status is the daemon's latest answer, narrowed by the filter.
	Status *report.Status
}

// Update asks the daemon. If that fails, the screen keeps the previous answer.
func (s *StatusScreen) Update(ctx context.Context) error {
	status, err := s.Ask(ctx)
	if err != nil {
		return err
	}
	// The verdicts are by the daemon's policy, and so must a suggested command be.
	theirs := status.Daemon.Config
	if theirs != "" && theirs != s.OwnConfig {
		s.Reader.Config = theirs
		s.Reader.DryRun = false
	}
	s.Reader.Now = time.Now()
	s.Reader.FromDaemon = true
	s.Reader.Filtered = !s.Filter.IsZero()
	s.Reader.LeftOut = s.Filter.Narrow(status)
	s.Status = status
	return nil
}

// Print shows the daemon and its scan.
func (s *StatusScreen) Print(p *terminal.Printer, status *report.Status) {
	s.Reader.PrintDaemon(p, status)
	if status.Time.IsZero() {
		p.Textf("It has not finished a scan yet.")
		return
	}
	s.Reader.PrintStatus(p, status)
}

// Watch follows a first Update, and goes on until the context ends. It redraws a terminal every second. Anything else
// gets each new scan once.
func (s *StatusScreen) Watch(ctx context.Context, stdout, stderr io.Writer, asJSON bool) error {
	redraws := !asJSON && terminal.IsTerminal(stdout)
	answers := true
	var printedScan *time.Time
	for {
		var err error
		if redraws {
			err = s.redraw(stdout, answers)
		} else if printedScan == nil || !printedScan.Equal(s.Status.Time) {
			printedScan = &s.Status.Time
			err = s.printScan(stdout, asJSON)
		}
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(askEvery):
		}
		answered := answers
		answers = s.Update(ctx) == nil
		if answered && !answers && !redraws {
			terminal.NewPrinter(stderr).Linef("%s", s.silence())
		}
	}
}

func (s *StatusScreen) silence() string {
	return "The daemon has not answered since " + s.Reader.Now.Format(time.TimeOnly) + "."
}

func (s *StatusScreen) redraw(stdout io.Writer, answers bool) error {
	out := terminal.NewPrinter(stdout) // It is made anew, as the window's size can change.
	out.Redraw(func(p *terminal.Printer) {
		if !answers {
			PrintNotes(p, Note{Text: s.silence() + " What follows is from then.", Tone: terminal.Bad})
		}
		s.Print(p, s.Status)
	})
	return out.Err()
}

func (s *StatusScreen) printScan(stdout io.Writer, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(terminal.SafeJSON{Writer: stdout}).Encode(s.Status)
	}
	out := terminal.NewPrinter(stdout)
	s.Print(out, s.Status)
	out.Linef("")
	return out.Err()
}
