package config

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
)

// SystemFile is the host's policy file, on both systems.
const SystemFile = "/etc/reaperd/config.yaml"

const (
	configHome       = ".config"
	fileInConfigHome = "reaperd/config.yaml"
)

// UserFile returns the place of this user's policy file. It may not exist.
func UserFile() (string, error) {
	base, err := baseDir("XDG_CONFIG_HOME", configHome)
	if err != nil {
		return "", err
	}
	return filepath.Join(base, fileInConfigHome), nil
}

// UserStateDir returns the usual state folder of a user other than root. It may not exist.
func UserStateDir() (string, error) {
	base, err := stateHome()
	if err != nil {
		return "", fmt.Errorf("cannot choose a state folder, because %w. Set state_dir in the config file", err)
	}
	return filepath.Join(base, "reaperd"), nil
}

// baseDir returns the folder that an XDG variable names, or else the default below the home folder. As the XDG
// specification asks, a relative value is ignored.
func baseDir(variable, belowHome string) (string, error) {
	dir := os.Getenv(variable)
	if filepath.IsAbs(dir) {
		return dir, nil
	}
	return inHome(belowHome)
}

func inHome(name string) (string, error) {
	home := os.Getenv("HOME")
	if filepath.IsAbs(home) {
		return filepath.Join(home, name), nil
	}
	// A user's configuration must be found even in an emptied environment, so the account is asked. Root without $HOME
	// is the system's service, which reads no user's file.
	if os.Geteuid() != 0 {
		account, err := user.Current()
		if err == nil && filepath.IsAbs(account.HomeDir) {
			return filepath.Join(account.HomeDir, name), nil
		}
	}
	return "", errors.New("$HOME is not set")
}
