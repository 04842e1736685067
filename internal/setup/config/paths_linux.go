package config

// SystemStateDir is root's usual state folder.
const SystemStateDir = "/var/lib/reaperd"

func stateHome() (string, error) { return baseDir("XDG_STATE_HOME", ".local/state") }

func trueSpelling(path string) string { return path }
