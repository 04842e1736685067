package report

import "runtime/debug"

// stamp is set by the release build with -ldflags -X.
var stamp string

// Version returns the release's version, else the module's (after `go install`), else "devel".
func Version() string {
	if stamp != "" {
		return stamp
	}
	info, ok := debug.ReadBuildInfo()
	if ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
