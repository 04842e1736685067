// Package history stores what reaperd did, as JSON Lines in the state folder. docs/json.md has the format.
package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/state"
)

const (
	currentFile  = "history.jsonl"
	previousFile = "history.1.jsonl"
	lockFile     = "history.lock"

	maxFileSize = 8 << 20
	// maxTextSize keeps one process with huge arguments from pushing the other lines out.
	maxTextSize = 2048
)

// ErrNotRotated means that Append stored its line, but could not rotate the file, which has grown past its limit.
var ErrNotRotated = errors.New("the line was kept, but the full file cannot be moved aside")

// Writer appends to a history. Goroutines may share one, and other processes may append at the same time.
type Writer struct {
	folder      state.Folder
	maxFileSize int64
}

// Open returns a Writer without touching the disk. A Writer holds nothing open, so it works again as soon as a folder
// that was full or missing does.
func Open(stateDir string) *Writer {
	return &Writer{folder: state.At(stateDir), maxFileSize: maxFileSize}
}

// Append stores an action in the current format. Once it returns, the line survives a kill -9 of the caller. It runs
// between one signal and the next, so it does not wait for a lock or for the disk, and a power cut may lose the latest
// lines.
func (w *Writer) Append(action report.Action) error {
	line, err := encode(action)
	if err == nil {
		err = w.appendLine(line)
	}
	if err != nil {
		return fmt.Errorf("write the history: %w", err)
	}
	return nil
}

func encode(action report.Action) ([]byte, error) {
	action.Version = report.ActionVersion
	action.Time = action.Time.UTC()
	for _, text := range []*string{
		&action.Executable, &action.Script, &action.Project, &action.Stack, &action.Directory, &action.Proof, &action.Detail,
	} {
		if len(*text) > maxTextSize {
			*text = strings.ToValidUTF8((*text)[:maxTextSize], "") + "…"
		}
	}
	line, err := json.Marshal(action)
	return append(line, '\n'), err
}

// appendLine needs no lock, since a line is a single write to the file's end.
func (w *Writer) appendLine(line []byte) error {
	file, size, err := w.folder.OpenToAppend(currentFile)
	if err != nil {
		return err
	}
	// One byte is kept for the newline that ends a torn line.
	room := w.maxFileSize - 1 - int64(len(line))
	if size <= room {
		return writeAndClose(file, size, line)
	}
	closeErr := file.Close()
	rotateErr := errors.Join(closeErr, w.rotate(room))
	file, size, err = w.folder.OpenToAppend(currentFile)
	if err != nil {
		return err
	}
	if err := writeAndClose(file, size, line); err != nil {
		return err
	}
	if rotateErr != nil {
		return fmt.Errorf("%w: %w", ErrNotRotated, rotateErr)
	}
	return nil
}

func writeAndClose(file *os.File, size int64, line []byte) error {
	err := writeOnFreshLine(file, size, line)
	return errors.Join(err, file.Close())
}

// rotate moves the file aside if it still exceeds the limit. The lock keeps two writers from rotating one after the
// other, which would lose a whole file. If another writer holds the lock, the job is left to it, unless the file has
// grown to twice its size. That writer may be a `reap` that was stopped with Ctrl-Z.
func (w *Writer) rotate(limit int64) error {
	lock, _, err := w.folder.OpenToAppend(lockFile)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }() // releases the lock; nothing was written to it
	if errors.Is(unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		limit += w.maxFileSize
	}
	file, info, err := w.folder.Open(currentFile)
	if err == nil {
		err = file.Close()
	}
	if err == nil && info.Size() > limit {
		err = w.folder.Rename(currentFile, previousFile)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil // Another writer has just rotated it.
	}
	return err
}

// writeOnFreshLine first ends a line that a crash or a full disk left torn, so that only that line is lost.
func writeOnFreshLine(file *os.File, size int64, line []byte) error {
	if size > 0 {
		var last [1]byte
		_, err := file.ReadAt(last[:], size-1)
		if err != nil || last[0] != '\n' {
			line = append([]byte{'\n'}, line...)
		}
	}
	_, err := file.Write(line)
	return err
}
