package scan

import (
	"github.com/reaperd/reaperd/pkg/scan/macos"
	"github.com/reaperd/reaperd/pkg/scan/xnu"
)

func newSystem() (*macos.System, error) { return macos.New(xnu.Host) }
