package recovery

import (
	"errors"

	"github.com/reaperd/reaperd/internal/tool/storage"
	"github.com/reaperd/reaperd/pkg/scan"
)

// BeingWritten implements [tool.Processes]. Where it can, it asks the kernel about each file, since the writer may be in
// a PID namespace that no scan reaches.
func (m *machine) BeingWritten(folder storage.Folder, keys []string) ([]string, error) {
	var written []string
	for _, key := range keys {
		hasWriter, err := folder.HasWriter(key)
		if errors.Is(err, storage.ErrNoLeases) {
			return m.openAnywhere(keys)
		}
		if err != nil {
			return nil, err
		}
		if hasWriter {
			written = append(written, key)
		}
	}
	return written, nil
}

// openAnywhere looks at the open files of every process. On macOS that covers containers too. They run in a virtual
// machine, whose process holds each shared file that they have open.
func (m *machine) openAnywhere(keys []string) ([]string, error) {
	return ask(m, func(scanner *scan.Scanner) ([]string, error) {
		snapshot, err := scanner.Rescan()
		if err != nil {
			return nil, err
		}
		return snapshot.OpenAnywhere(keys)
	})
}
