package proc

import (
	"context"

	"github.com/shirou/gopsutil/v3/common"
)

// GopsutilContext keeps gopsutil on the /proc that the native readers use, whatever $HOST_PROC says.
func GopsutilContext() context.Context {
	return context.WithValue(context.Background(), common.EnvKey, common.EnvMap{common.HostProcEnvKey: "/proc"})
}
