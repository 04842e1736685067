package config

// SystemStateDir is root's usual state folder.
const SystemStateDir = "/Library/Application Support/reaperd"

func stateHome() (string, error) { return inHome("Library/Application Support") }
