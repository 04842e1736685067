package config

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
)

// CheckSudo returns an error if this is root by way of sudo, no file is named, and the invoking user has one.
// Root would otherwise kill without that file's protect.
func CheckSudo(flag string) error {
	if os.Geteuid() != 0 || NamedFile(flag) != "" {
		return nil
	}
	return checkInvoker(os.Getenv("SUDO_USER"), os.Getenv("SUDO_UID"), os.Getenv("SUDO_HOME"))
}

// checkInvoker takes what sudo says of the invoking user. Only a recent sudo gives the home.
func checkInvoker(name, uid, home string) error {
	who := cmp.Or(name, uid)
	if who == "" || name == "root" || uid == "0" {
		return nil
	}
	const otherwise = "--config " + SystemFile + " for the system's, or --config /dev/null for the built-in defaults"
	if home = cmp.Or(home, homeOf(name, uid)); !filepath.IsAbs(home) {
		return fmt.Errorf("under sudo, cannot find the home of %s to look for a config file there\n"+
			"Say which policy to use: --config FILE, %s", who, otherwise)
	}
	file := filepath.Join(home, configHome, fileInConfigHome)
	if isAbsent(file) {
		return nil
	}
	return fmt.Errorf("under sudo, the config file of %s and what it protects would be ignored\n"+
		"Say which policy to use: --config %s for that one, %s", who, file, otherwise)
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
