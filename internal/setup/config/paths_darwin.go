package config

import (
	"github.com/reaperd/reaperd/pkg/scan/macos"
	"github.com/reaperd/reaperd/pkg/scan/xnu"
)

// SystemStateDir is root's usual state folder.
const SystemStateDir = "/Library/Application Support/reaperd"

func stateHome() (string, error) { return inHome("Library/Application Support") }

func trueSpelling(path string) string { return macos.TrueSpelling(xnu.Host, path) }
