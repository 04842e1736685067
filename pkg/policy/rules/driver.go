package rules

import "slices"

// Driver describes a program, such as sst, that starts an engine and does part of its work. A driver holds the stack's
// lock itself and saves the state after the engine has exited, so it must be left to finish.
type Driver struct {
	// Program is the name of its executable.
	Program string `yaml:"program"`
	// Resident lists its commands that keep running between updates and do other work. Their CPU use is no sign that an
	// update makes progress.
	Resident []string `yaml:"resident"`
	// OwnHelpers are the child processes that the driver gives to every program. They never keep a program from
	// exiting.
	OwnHelpers []OwnHelper `yaml:"own_helpers"`
	// HelperScript is the end of the path of the script with which one of those helpers loads a user's file.
	HelperScript string `yaml:"helper_script"`
	// DeadHelperCause is the usual reason why one of those helpers dies during an update.
	DeadHelperCause string `yaml:"dead_helper_cause"`
}

// OwnHelper identifies a driver's helper by its executable's name and a part of its path.
type OwnHelper struct {
	Program string `yaml:"program"`
	Folder  string `yaml:"folder"`
}

// DriverOf returns the driver that the named pack describes, or nil.
func DriverOf(packName string) *Driver {
	for _, p := range builtIn().packs {
		if p.name == packName {
			return p.Driver
		}
	}
	return nil
}

// IsDriver reports whether an executable of that name is a driver.
func IsDriver(executable string) bool {
	return slices.ContainsFunc(builtIn().packs, func(p *pack) bool { return p.Driver != nil && p.Driver.Program == executable })
}

// HasUpdates reports whether the named pack's engines run updates. An update is watched for stalls, and one SIGINT
// cancels it cleanly.
func HasUpdates(packName string) bool {
	return slices.ContainsFunc(builtIn().packs, func(p *pack) bool { return p.name == packName && bool(p.Updates) })
}
