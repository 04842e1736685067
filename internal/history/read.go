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
	"path/filepath"
	"slices"
	"time"

	"github.com/reaperd/reaperd/internal/report"
)

// Log is what a history holds.
type Log struct {
	Actions []report.Action // in the order in which they were written
	Torn    int             // lines skipped because they were cut short or damaged
	Newer   int             // lines skipped because a later reaperd wrote them in another format
}

// Read returns the actions taken at or after since. A folder with no history gives an empty Log.
func Read(stateDir string, since time.Time) (Log, error) {
	// The current file is opened first. A rotation between the two then shows as one file under both names,
	// where the other order would miss a file.
	var files []*os.File
	var infos []fs.FileInfo
	defer func() {
		for _, file := range files {
			_ = file.Close() // only read
		}
	}()
	for _, name := range []string{currentFile, previousFile} {
		file, info, err := openRegular(filepath.Join(stateDir, name), os.O_RDONLY)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return Log{}, fmt.Errorf("read the history: %w", err)
		}
		files, infos = append(files, file), append(infos, info)
	}
	var log Log
	for i, file := range slices.Backward(files) {
		if i > 0 && os.SameFile(infos[i], infos[0]) {
			continue
		}
		if err := log.addLines(file, since); err != nil {
			return Log{}, fmt.Errorf("read the history: %w", err)
		}
	}
	return log, nil
}

func (l *Log) addLines(r io.Reader, since time.Time) error {
	// bufio.Scanner would give up at a long run of damage.
	reader := bufio.NewReader(r)
	for {
		line, err := reader.ReadBytes('\n')
		if line = bytes.TrimSpace(line); len(line) > 0 {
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
	switch {
	case action.Version > report.ActionVersion:
		l.Newer++
	case err != nil || action.Version < 1 || action.PID < 1 || action.Time.IsZero():
		l.Torn++
	case !action.Time.Before(since):
		l.Actions = append(l.Actions, action)
	}
}
