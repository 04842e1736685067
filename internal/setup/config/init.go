package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Init writes [Example] to the file that --config or $REAPERD_CONFIG names, or else to the user's file, or for root to
// the system's. It returns the file's path. If the file exists, the error is [io/fs.ErrExist].
func Init(flag string) (string, error) {
	file, err := initTarget(flag)
	if err != nil {
		return "", fmt.Errorf("%w: name the file with --config", err)
	}
	// The policy holds no secret, and a user without a file of their own reads the system's.
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		// The error is not wrapped, because a dangling link in place of the folder would then pass for "the file
		// exists".
		return file, errors.New("cannot create the config file's folder: " + err.Error())
	}
	out, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return file, fmt.Errorf("cannot create the config file: %w", err)
	}
	_, err = out.WriteString(Example)
	err = errors.Join(err, out.Close())
	if err != nil {
		return file, fmt.Errorf("cannot write the config file: %w", errors.Join(err, os.Remove(file)))
	}
	return file, nil
}

func initTarget(flag string) (string, error) {
	named := NamedFile(flag)
	if named != "" {
		return named, nil
	}
	if os.Geteuid() == 0 {
		return SystemFile, nil
	}
	return UserFile()
}
