package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	interruptVersion = 1
	// Records of other boots are kept this long, in case several hosts share the folder.
	foreignInterruptAge = 90 * 24 * time.Hour
)

// ErrInterrupted means that the CLI has had its one SIGINT.
var ErrInterrupted = errors.New("it was already interrupted, and a second SIGINT would make Pulumi abandon work in flight")

// Interrupts records which CLIs were sent a SIGINT, in a file each. The file's name is the record, so one that was cut
// short, or written by another version, still counts.
type Interrupts struct {
	folder Folder
	boot   string
}

type interruptRecord struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	PID     int       `json:"pid"`
}

// OpenInterrupts returns the records in a state folder, without touching the disk. bootID keeps the records of
// different boots apart.
func OpenInterrupts(stateDir, bootID string) Interrupts {
	return Interrupts{folder: At(stateDir).Sub("interrupts"), boot: bootID}
}

func (i Interrupts) name(cli proc.ID) string {
	return fmt.Sprintf("%s_%d_%d.json", i.boot, cli.PID, cli.Start)
}

// When returns the time of the SIGINT for each of the CLIs that has a record. A CLI is also left out if its record
// cannot be read, so only Claim can show that a CLI was never interrupted.
func (i Interrupts) When(clis []proc.ID) map[proc.ID]time.Time {
	sent := map[proc.ID]time.Time{}
	_ = i.folder.use(func(o openFolder) error {
		for _, cli := range clis {
			// The file is written once, so its own time serves even where its content is cut short.
			if stat, err := o.stat(i.name(cli)); err == nil {
				sent[cli] = modified(stat).UTC()
			}
		}
		return nil
	})
	return sent
}

// Claim writes the record durably. Of all who share the folder, only the one for whom it succeeds may send the signal.
func (i Interrupts) Claim(cli proc.ID) error {
	record, err := json.Marshal(interruptRecord{Version: interruptVersion, Time: time.Now().UTC(), PID: cli.PID})
	if err != nil {
		return err
	}
	err = i.folder.CreateOnce(i.name(cli), append(record, '\n'), OutlastsPowerCut)
	if errors.Is(err, fs.ErrExist) {
		return ErrInterrupted
	}
	if err != nil {
		return err
	}
	i.folder.Prune(foreignInterruptAge, func(name string) bool { return strings.HasPrefix(name, i.boot+"_") })
	return nil
}

// Release withdraws a claim whose signal was not sent.
func (i Interrupts) Release(cli proc.ID) error { return i.folder.Remove(i.name(cli)) }
