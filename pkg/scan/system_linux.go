package scan

import "github.com/reaperd/reaperd/pkg/scan/linux"

var newSystem = linux.New
