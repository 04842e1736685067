package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/reaperd/reaperd/internal/recovery"
	"github.com/reaperd/reaperd/internal/setup/config"
	"github.com/reaperd/reaperd/internal/state"
)

const recordsRoute = "/recovery"

// RecoverySources returns the state folder and, if a daemon runs, that daemon's records and a way to send it more. An
// error means that a daemon runs but could not be asked. The sources are then still usable without it.
func RecoverySources(ctx context.Context, loaded config.Loaded) (recovery.Sources, error) {
	var sources recovery.Sources
	sources.StateDir, _ = loaded.StateDir() // Without one there are no stored records.
	_, socket, err := Locate(ctx, loaded)
	if errors.Is(err, state.ErrNoDaemon) {
		return sources, nil
	}
	if err != nil {
		return sources, err
	}
	answer, err := socket.Do(ctx, http.MethodGet, recordsRoute, nil)
	if err != nil {
		return sources, err
	}
	var records []recovery.Record
	if json.Unmarshal(answer, &records) != nil {
		return sources, errors.New("the daemon's answer is not a list of records")
	}
	sources.Records = records
	sources.Tell = func(news []recovery.Record) error {
		body, err := json.Marshal(news)
		if err == nil {
			_, err = socket.Do(ctx, http.MethodPost, recordsRoute, body)
		}
		return err
	}
	return sources, nil
}

func (d *Daemon) records(asker uint32) []recovery.Record { return d.tracker.Records(asker) }

// learn takes in what a command has found, and shows it in the status without waiting for the next scan.
func (d *Daemon) learn(teller uint32, records []recovery.Record) {
	d.tracker.Learn(teller, records)
	d.board.amend(d.tracker.Mark)
}
