package recovery

import "github.com/reaperd/reaperd/internal/tool/storage"

// BeingWritten implements [tool.Processes]. It asks the kernel about each file, since the writer may be in a PID
// namespace that no scan reaches.
func (*machine) BeingWritten(folder storage.Folder, keys []string) ([]string, error) {
	var written []string
	for _, key := range keys {
		hasWriter, err := folder.HasWriter(key)
		if err != nil {
			return nil, err
		}
		if hasWriter {
			written = append(written, key)
		}
	}
	return written, nil
}
