package diagnose

import (
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/scan"
)

// glance is the time between the two readings of CPU use. The kernel counts in ticks of 10 ms, so it covers 30 of them,
// and a person hardly notices the delay.
const glance = 300 * time.Millisecond

// MeasureCPU sets CPUCores on the processes of each running update, from two readings a moment apart. A single look
// knows only the average over a process's life. That is too low for one that began to spin late, and too high for one
// that has just started.
func MeasureCPU(status *report.Status) error {
	if len(status.Updates) == 0 {
		return nil
	}
	var subjects []*report.Subject
	for i := range status.Updates {
		subjects = append(subjects, &status.Updates[i].Subject)
	}
	for i := range status.Processes {
		if status.Processes[i].Update != 0 {
			subjects = append(subjects, &status.Processes[i].Subject)
		}
	}
	scanner, err := scan.New()
	if err != nil {
		return err
	}
	before, err := readRows(scanner, subjects)
	if err != nil {
		return err
	}
	time.Sleep(glance)
	after, err := readRows(scanner, subjects)
	if err != nil {
		return err
	}
	for i, subject := range subjects {
		if before[i].ID == after[i].ID {
			subject.CPUCores, _ = measureCPU([]reading{before[i], after[i]})
		}
	}
	return nil
}

func readRows(scanner *scan.Scanner, subjects []*report.Subject) ([]reading, error) {
	snapshot, err := scanner.Refresh()
	if err != nil {
		return nil, err
	}
	rows := make([]reading, len(subjects))
	for i, subject := range subjects {
		rows[i].Process, _ = snapshot.Process(subject.PID) // one that has gone uses none
	}
	return rows, nil
}
