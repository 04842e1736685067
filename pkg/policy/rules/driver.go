package rules

import "slices"

// Driver is a program that starts an engine and does part of its work. It holds the stack's lock itself, and saves the
// state after the engine has exited, so it must be left to finish.
type Driver struct {
	// Program is the name of its executable.
	Program string `yaml:"program"`
	// Resident lists its commands that stay between updates and do other work, so that their CPU use is no progress.
	Resident []string `yaml:"resident"`
	// OwnHelpers are the children that it gives to every program, and that keep none from returning.
	OwnHelpers []OwnHelper `yaml:"own_helpers"`
	// HelperScript is the end of the path of the script with which a helper of its own loads a file of the user's.
	HelperScript string `yaml:"helper_script"`
	// DeadHelperCause names the usual reason for which a helper of its own dies during an update.
	DeadHelperCause string `yaml:"dead_helper_cause"`
}

// OwnHelper knows a driver's helper by its executable's name, and by a part of its path.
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

// HasUpdates reports whether the runs of the named pack's engines are updates: they are watched for stalls, and one SIGINT
// cancels them in good order.
func HasUpdates(packName string) bool {
	return slices.ContainsFunc(builtIn().packs, func(p *pack) bool { return p.name == packName && bool(p.Updates) })
}
