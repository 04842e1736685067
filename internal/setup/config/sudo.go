package config

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
)

// SudoError says why root may not act under sudo without a named file, and what to do about it.
type SudoError struct{ Problem, Fix string }

func (e SudoError) Error() string { return e.Problem + "\n" + e.Fix }

// CheckSudo returns a SudoError if reaperd runs under sudo, no file is named, and the invoking user has a file of their
// own. Root would ignore that file, and could end processes that it protects.
func CheckSudo(flag string) error {
	if os.Geteuid() != 0 || NamedFile(flag) != "" {
		return nil
	}
	return checkInvoker(os.Getenv("SUDO_USER"), os.Getenv("SUDO_UID"), os.Getenv("SUDO_HOME"))
}

// checkInvoker does the work of CheckSudo, given sudo's variables. Only a recent sudo sets the home folder.
func checkInvoker(name, uid, home string) error {
	who := cmp.Or(name, uid)
	if who == "" || name == "root" || uid == "0" {
		return nil
	}
	const otherwise = "--config " + SystemFile + " for the system's, or --config /dev/null for the built-in defaults"
	home = cmp.Or(home, homeOf(name, uid))
	if !filepath.IsAbs(home) {
		return SudoError{
			Problem: fmt.Sprintf("under sudo, cannot find the home of %s to look for a config file there", who),
			Fix:     "Say which config to use: --config FILE, " + otherwise,
		}
	}
	file := filepath.Join(home, configHome, fileInConfigHome)
	if isAbsent(file) {
		return nil
	}
	return SudoError{
		Problem: fmt.Sprintf("under sudo, reaperd would ignore the config file of %s, and could end processes that it protects", who),
		Fix:     fmt.Sprintf("Say which config to use: --config %s for that one, %s", file, otherwise),
	}
}

func homeOf(name, uid string) string {
	account, err := user.Lookup(name)
	if err != nil {
		account, err = user.LookupId(uid)
	}
	if err != nil {
		return ""
	}
	return account.HomeDir
}
