package config

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// OnlyRootWrites fails if anyone else could change what the absolute path leads to:
// the file, a folder above it, or a link on the way. Whoever can do that can have root run or kill anything.
func OnlyRootWrites(path string) error {
	const maxLinks = 40
	at := "/"
	rest := strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		// The path in at has no links, so Join handles ".." correctly.
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		info, err := os.Lstat(next)
		if err != nil {
			return err
		}
		if err := checkOwnerAndMode(next, info); err != nil {
			return err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			at = next
			continue
		}
		target, err := os.Readlink(next)
		if err != nil {
			return err
		}
		links++
		if links > maxLinks {
			return fmt.Errorf("%s: %w", path, syscall.ELOOP)
		}
		if filepath.IsAbs(target) {
			at = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return nil
}

func checkOwnerAndMode(path string, info fs.FileInfo) error {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || stat.Uid != 0 {
		return fmt.Errorf("%s does not belong to root", path)
	}
	// A link's own mode means nothing, and in a sticky folder nobody can replace what is root's.
	mode := info.Mode()
	if mode&fs.ModeSymlink == 0 && (!mode.IsDir() || mode&fs.ModeSticky == 0) && mode.Perm()&0o022 != 0 {
		return fmt.Errorf("users other than root can write to %s (mode %04o)", path, mode.Perm())
	}
	return nil
}
