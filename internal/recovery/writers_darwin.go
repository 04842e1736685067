package recovery

import (
	"errors"
	"path"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/internal/tool/storage"
	"github.com/reaperd/reaperd/pkg/scan"
)

// BeingWritten implements [tool.Processes]. It looks at the open files of every process. A container runs in a
// virtual machine here, whose process holds each shared file that the container has open.
func (m *machine) BeingWritten(folder storage.Folder, keys []string) ([]string, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	var system unix.Statfs_t
	if err := unix.Statfs(folder.Path, &system); err != nil {
		return nil, err
	}
	if system.Flags&unix.MNT_LOCAL == 0 {
		return nil, errors.ErrUnsupported
	}
	return ask(m, func(scanner *scan.Scanner) ([]string, error) {
		snapshot, err := scanner.Rescan()
		if err != nil {
			return nil, err
		}
		pids, err := snapshot.PIDs()
		if err != nil {
			return nil, err
		}
		var held []string
		for _, pid := range pids {
			held = append(held, heldBy(snapshot, pid, keys)...)
		}
		return held, nil
	})
}

// heldBy returns the keys that the process has open. One that cannot be read has gone, or is another user's.
func heldBy(snapshot *scan.Snapshot, pid int, keys []string) []string {
	// Few processes hold any file of the kind, so each is asked that first.
	holdsKind := map[string]bool{}
	var held []string
	for _, key := range keys {
		kind := path.Ext(key)
		if _, wasAsked := holdsKind[kind]; !wasAsked {
			holdsKind[kind], _ = snapshot.HoldsFile(pid, kind)
		}
		if !holdsKind[kind] {
			continue
		}
		holds, err := snapshot.HoldsFile(pid, "/"+key)
		if holds || err != nil {
			held = append(held, key)
		}
	}
	return held
}
