package harness

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// replaceSharedFolders gives this mount namespace a /tmp and a /run of its own, so that a test meets neither another
// test's sockets nor the host's.
func replaceSharedFolders() error {
	if err := replaceFolder("/tmp", 0o777|fs.ModeSticky); err != nil {
		return fmt.Errorf("replacing /tmp: %w", err)
	}
	if err := replaceFolder("/run", 0o755); err != nil {
		return fmt.Errorf("replacing /run: %w", err)
	}
	return nil
}

// replaceFolder mounts a new folder over a shared one, and carries over only the entries that hold a needed path.
func replaceFolder(shared string, mode fs.FileMode) error {
	own, err := os.MkdirTemp(Root(), "own")
	if err != nil {
		return err
	}
	if err := os.Chmod(own, mode); err != nil {
		return err
	}
	for _, path := range neededPaths() {
		below, inside := strings.CutPrefix(path, shared+"/")
		entry, _, _ := strings.Cut(below, "/")
		if !inside || entry == "" {
			continue
		}
		from, to := filepath.Join(shared, entry), filepath.Join(own, entry)
		if err := carryOver(from, to); err != nil {
			return err
		}
	}
	return unix.Mount(own, shared, "", unix.MS_BIND|unix.MS_REC, "")
}

func carryOver(from, to string) error {
	info, err := os.Stat(from)
	if _, doneErr := os.Stat(to); err != nil || doneErr == nil {
		return nil // there is no such entry, or it has been carried over
	}
	if info.IsDir() {
		err = os.Mkdir(to, 0o755)
	} else {
		err = os.WriteFile(to, nil, 0o644)
	}
	if err != nil {
		return err
	}
	return unix.Mount(from, to, "", unix.MS_BIND|unix.MS_REC, "")
}

// neededPaths lists the places of the tests' binaries, of the checkout, and of the programs and caches that they use.
func neededPaths() []string {
	checkout, _ := os.Getwd()
	paths := []string{Root(), os.Args[0], checkout}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if name == "PATH" || name == "HOME" || name == "TMPDIR" || strings.HasPrefix(name, "GO") || strings.HasPrefix(name, "REAPERD_") {
			paths = append(paths, filepath.SplitList(value)...)
		}
	}
	return paths
}
