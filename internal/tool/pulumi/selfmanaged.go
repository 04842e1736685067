package pulumi

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/storage"
)

// maxLocks bounds the locks that are read of one stack. Pulumi lets only one update hold a stack, so even two are rare.
const maxLocks = 16

var checkpointSuffixes = []string{".json", ".json.gz", ".json.zst"}

// selfManaged is a backend in a folder or a bucket, which keep the same keys.
type selfManaged struct {
	store storage.Store
	// run is the one for which it was opened.
	run    report.Run
	legacy bool
}

func openSelfManaged(store storage.Store, run *report.Run) (backend, error) {
	entries, err := store.List(".pulumi/stacks")
	if err != nil {
		return nil, err
	}
	// In another mount namespace the folder may be missing here, which must not pass for a stack with no lock.
	folder, isFolder := store.(storage.Folder)
	if isFolder && len(entries) == 0 {
		if _, err := folder.Stat(".pulumi"); err != nil {
			return nil, err
		}
	}
	if run.Project == "" && len(entries) == 1 && entries[0].IsFolder {
		run.Project = storage.Name(entries[0]) // Its workspace has been deleted, and there is no other that it could be.
	}
	if run.Project == "" {
		return nil, errNoProject
	}
	if err := storage.CheckName(run.Project); err != nil {
		return nil, err
	}
	b := &selfManaged{store: store, run: *run}
	version, _, err := storage.Decode(store, ".pulumi/meta.yaml", decodeLayoutVersion)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
		// A shared folder's meta.yaml is its first user's, and old backends have none. The layout shows all the same.
		b.legacy = !slices.ContainsFunc(entries, func(entry storage.Object) bool { return entry.IsFolder })
	case err != nil:
		return nil, err
	case version == "" || version == "0":
		b.legacy = true
	case version != "1":
		return nil, fmt.Errorf(".pulumi/meta.yaml: %w", storage.ErrDamaged)
	}
	return b, nil
}

func (b *selfManaged) isLegacy() bool { return b.legacy }

func (b *selfManaged) close() { _ = b.store.Close() }

func (b *selfManaged) stacksFolder() string {
	if b.legacy {
		return ".pulumi/stacks"
	}
	return path.Join(".pulumi/stacks", b.run.Project)
}

func (b *selfManaged) locksFolder() string {
	if b.legacy {
		return ".pulumi/locks"
	}
	return path.Join(".pulumi/locks", selfManagedOrganization, b.run.Project)
}

// fullName is the stack's name as the CLI writes it.
func (b *selfManaged) fullName(stack string) string {
	if b.legacy {
		return stack
	}
	return path.Join(selfManagedOrganization, b.run.Project, stack)
}

// ofThisProject drops other projects' stacks. In the legacy layout only a stack's settings file tells whose it is.
func (b *selfManaged) ofThisProject(stacks []string) []string {
	if !b.legacy {
		return stacks
	}
	configured := configuredStacks(&b.run)
	return slices.DeleteFunc(stacks, func(stack string) bool { return !slices.Contains(configured, stack) })
}

// configuredStacks lists the stacks that have a settings file beside the run's Pulumi.yaml.
func configuredStacks(run *report.Run) []string {
	found, err := findProject(run.Directory, run.UID)
	if err != nil {
		return nil
	}
	entries, _ := storage.Folder{Path: filepath.Dir(found.file), UID: run.UID}.List("") // Without them no stack is known.
	var stacks []string
	for _, entry := range entries {
		rest, isPulumis := strings.CutPrefix(storage.Name(entry), "Pulumi.")
		stack, isSettings := strings.CutSuffix(rest, filepath.Ext(found.file))
		if isPulumis && isSettings {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}

func (b *selfManaged) stacks() ([]string, error) {
	entries, err := b.store.List(b.stacksFolder())
	var stacks []string
	for _, entry := range entries {
		for _, suffix := range checkpointSuffixes {
			stack, found := strings.CutSuffix(storage.Name(entry), suffix)
			if found && !entry.IsFolder {
				stacks = append(stacks, stack)
			}
		}
	}
	slices.Sort(stacks)
	return b.ofThisProject(slices.Compact(stacks)), err
}

func (b *selfManaged) lockedStacks() ([]string, error) {
	entries, err := b.store.List(b.locksFolder())
	if err != nil {
		return nil, err
	}
	var stacks []string
	for _, entry := range entries {
		if !entry.IsFolder {
			continue
		}
		// On a disk, a stack's folder of locks outlasts them.
		objects, err := b.lockObjects(storage.Name(entry))
		if err != nil || len(objects) > 0 {
			stacks = append(stacks, storage.Name(entry))
		}
	}
	return b.ofThisProject(stacks), nil
}

// lockObjects lists what blocks the stack, which is any object in its folder of locks.
func (b *selfManaged) lockObjects(stack string) ([]storage.Object, error) {
	if err := storage.CheckName(stack); err != nil {
		return nil, err
	}
	entries, err := b.store.List(path.Join(b.locksFolder(), stack))
	_, onDisk := b.store.(storage.Folder)
	return slices.DeleteFunc(entries, func(entry storage.Object) bool {
		return entry.IsFolder || (onDisk && strings.HasSuffix(entry.Key, storage.NotesSuffix))
	}), err
}

// lockFields is the content of a lock.
type lockFields struct {
	PID       int
	Username  string
	Hostname  string
	Timestamp time.Time
}

func (b *selfManaged) locks(stack string, runs []tool.Run, host tool.Host) ([]tool.Lock, error) {
	objects, err := b.lockObjects(stack)
	if err != nil {
		return nil, err
	}
	if len(objects) > maxLocks {
		return nil, fmt.Errorf("the stack has more than %d locks", maxLocks)
	}
	subject := b.run
	subject.Stack = stack
	stateWritten := func() time.Time {
		checkpoint, _ := b.checkpoint(stack) // Without it, no lock fits the orphans.
		return checkpoint.Modified
	}
	judge := lockJudge{stack: &subject, fullName: b.fullName(stack), runs: runs, host: host, stateWritten: stateWritten}
	var locks []tool.Lock
	for _, object := range objects {
		lock, err := b.readLock(object, judge)
		if storage.UnlessAbsent(err) != nil {
			return nil, err
		}
		if err == nil {
			locks = append(locks, lock)
		}
	}
	return locks, nil
}

// readLock gives fs.ErrNotExist for a lock that has just been released.
func (b *selfManaged) readLock(listed storage.Object, judge lockJudge) (tool.Lock, error) {
	fields, object, err := storage.ReadFields[lockFields](b.store, listed.Key)
	if err == nil && fields.PID <= 0 {
		err = storage.ErrDamaged
	}
	folder, onDisk := b.store.(storage.Folder)
	var lock tool.Lock
	switch {
	case err == nil:
		lock = judge.judge(fields)
		lock.Object = object
	case errors.Is(err, fs.ErrNotExist):
		return tool.Lock{}, err
	case onDisk, errors.Is(err, storage.ErrDamaged):
		// A teammate's lock in a shared folder is often for their eyes only. It blocks the stack all the same.
		lock = judge.judgeUnreadable(listed.Modified, err)
		lock.Object, err = b.store.Stat(listed.Key)
	}
	if err == nil && lock.IsLeftBehind() {
		_, err = b.store.Stat(listed.Key) // Its owner may have finished while it was being looked for.
	}
	lock.ID = strings.TrimSuffix(storage.Name(listed), ".json")
	lock.Path = listed.Key
	if onDisk {
		lock.Path = folder.File(listed.Key)
	}
	return lock, err
}

// checkpoint takes the newest one, as the CLI does, since a change of compression can leave another behind.
func (b *selfManaged) checkpoint(stack string) (storage.Object, error) {
	if err := storage.CheckName(stack); err != nil {
		return storage.Object{}, err
	}
	base := path.Join(b.stacksFolder(), stack)
	newest := storage.Object{Key: base + checkpointSuffixes[0]}
	for _, suffix := range checkpointSuffixes {
		object, err := b.store.Stat(base + suffix)
		if storage.UnlessAbsent(err) != nil {
			return storage.Object{}, err
		}
		if err == nil && !object.Modified.Before(newest.Modified) {
			newest = object
		}
	}
	return newest, nil
}

func (b *selfManaged) state(stack string) (tool.State, error) {
	checkpoint, err := b.checkpoint(stack)
	if err != nil {
		return tool.State{}, err
	}
	state, _, err := ReadState(b.store, checkpoint.Key)
	return state, err
}

func (b *selfManaged) unlock(_ string, lock *tool.Lock) error { return b.store.Delete(lock.Object) }
