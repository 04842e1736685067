package history

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
)

// Log is what a history holds.
type Log struct {
	Actions []report.Action // in the order in which they were written
	Torn    int             // lines skipped because they were cut short or damaged
	Newer   int             // lines skipped because a later reaperd wrote them in another format
}

// Read returns the actions taken at or after since. A folder with no history gives an empty Log.
func Read(stateDir string, since time.Time) (log Log, err error) {
	err = withFiles(stateDir, func(files []*os.File, _ []fs.FileInfo) (err error) {
		for _, file := range files {
			err = errors.Join(err, log.addLines(file, since))
		}
		return err
	})
	return log, err
}

// withFiles opens the files of a history, and hands them over oldest first.
func withFiles(stateDir string, use func([]*os.File, []fs.FileInfo) error) error {
	// The current file is opened first. A rotation between the two then shows as one file under both names,
	// where the other order would miss a file.
	var files []*os.File
	var infos []fs.FileInfo
	for _, name := range []string{currentFile, previousFile} {
		file, info, err := state.At(stateDir).Open(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return fmt.Errorf("read the history: %w", err)
		}
		defer func() { _ = file.Close() }() // only read
		if len(infos) == 0 || !os.SameFile(info, infos[0]) {
			files = slices.Insert(files, 0, file)
			infos = slices.Insert(infos, 0, info)
		}
	}
	if err := use(files, infos); err != nil {
		return fmt.Errorf("read the history: %w", err)
	}
	return nil
}

func (l *Log) addLines(r io.Reader, since time.Time) error {
	// bufio.Scanner would give up at a long run of damage.
	reader := bufio.NewReader(r)
	for {
		line, err := reader.ReadBytes('\n')
		line = bytes.TrimSpace(line)
		if len(line) > 0 {
			l.addLine(line, since)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (l *Log) addLine(line []byte, since time.Time) {
	action, err := decode(line)
	switch {
	case errors.Is(err, errNewer):
		l.Newer++
	case err != nil:
		l.Torn++
	case !action.Time.Before(since):
		l.Actions = append(l.Actions, action)
	}
}

var (
	errNewer = errors.New("a later format")
	errTorn  = errors.New("a damaged line")
)

func decode(line []byte) (report.Action, error) {
	var action report.Action
	err := json.Unmarshal(line, &action)
	if err != nil {
		// A later version may give a field another type.
		var header struct {
			Version int `json:"version"`
		}
		if json.Unmarshal(line, &header) == nil {
			action.Version = header.Version
		}
	}
	// The locks of Pulumi Cloud and of SST name no process.
	hasSubject := action.PID > 0 || action.Action == report.ActionUnlock
	switch {
	case action.Version > report.ActionVersion:
		return action, errNewer
	case err != nil || action.Version < 1 || !hasSubject || action.Time.IsZero():
		return action, errTorn
	}
	return action, nil
}
