package history

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/reaperd/reaperd/internal/report"
)

// Follower keeps up with a history that any process may append to. It reads each line once, until the files are rotated
// or removed. It is for one goroutine at a time.
type Follower struct {
	dir    string
	digest *digest
	byUser map[uint32]*digest
	files  []fs.FileInfo // as they were when last read, oldest first
	offset int64         // of the first line of the newest that has not been read
}

// Follow returns a Follower that keeps up to limit actions. It reads nothing yet.
func Follow(stateDir string, limit int) *Follower {
	return &Follower{dir: stateDir, digest: newDigest(limit), byUser: map[uint32]*digest{}}
}

// Recent returns the last of [Log.Latest], and the figures of them all.
func (f *Follower) Recent() report.RecentActions { return f.digest.recent() }

// RecentByUser is Recent for the processes of each user.
func (f *Follower) RecentByUser() map[uint32]report.RecentActions {
	recent := map[uint32]report.RecentActions{}
	for uid, own := range f.byUser {
		recent[uid] = own.recent()
	}
	return recent
}

// Update reads what is new, and reports whether there was anything.
func (f *Follower) Update() (changed bool, err error) {
	err = withFiles(f.dir, func(files []*os.File, infos []fs.FileInfo) error {
		onlyGrew := func(then, now fs.FileInfo) bool { return os.SameFile(then, now) && now.Size() >= then.Size() }
		// A writer that opened the file before a rotation adds its line to the older one.
		if slices.EqualFunc(f.files, infos, onlyGrew) && (len(infos) < 2 || infos[0].Size() == f.files[0].Size()) {
			files = files[max(0, len(files)-1):]
		} else {
			f.digest = newDigest(f.digest.limit)
			clear(f.byUser)
			f.offset = 0
			changed = true
		}
		f.files = infos
		for i, file := range files {
			if i > 0 {
				f.offset = 0
			}
			from := f.offset
			if err := f.readOn(file); err != nil {
				f.files = nil
				return err
			}
			changed = changed || f.offset > from
		}
		return nil
	})
	return changed, err
}

// readOn reads the file from f.offset. It leaves an unfinished last line for the next call, since that may still be
// being written.
func (f *Follower) readOn(file *os.File) error {
	if _, err := file.Seek(f.offset, io.SeekStart); err != nil {
		return err
	}
	reader := bufio.NewReader(file)
	for {
		line, err := reader.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		f.offset += int64(len(line))
		if action, err := decode(line); err == nil {
			f.add(action)
		}
	}
}

func (f *Follower) add(action report.Action) {
	f.digest.add(action)
	if f.byUser[action.UID] == nil {
		f.byUser[action.UID] = newDigest(f.digest.limit)
	}
	f.byUser[action.UID].add(action)
}
