// Package sst is the [tool.Tool] for SST.
//
// sst locks a stage in its home, copies the state to a work folder, and has Pulumi's CLI work on that copy. It uploads the
// copy as it changes, and at the end deletes the folder and the lock. Without sst the CLI goes on, and what it does stays
// in the folder.
package sst

import (
	"cmp"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/pulumi"
	"github.com/reaperd/reaperd/internal/tool/storage"
	"github.com/reaperd/reaperd/pkg/policy/runs"
)

const (
	name          = "sst"
	eventLog      = "eventlog.json"
	defaultConfig = "sst.config.ts"
)

// workFolderPattern matches APP/.sst/pulumi/ID.
var workFolderPattern = regexp.MustCompile(`(?s)^(/.+)/\.sst/pulumi/[0-9a-f]{24}$`)

// oldWorkFolderPattern matches the one work folder that SST had before 3.7.
var oldWorkFolderPattern = regexp.MustCompile(`(?s)^(/.+)/\.sst(/pulumi)?$`)

// Tool is SST.
type Tool struct{}

// Name is that of the pack.
func (Tool) Name() string { return name }

// Locate recognises a run of Pulumi's CLI that sst has started. Its backend or its event log is in one of sst's work
// folders.
func (Tool) Locate(known runs.Place, seen runs.Sighting) (runs.Place, bool) {
	place, isPulumi := pulumi.Tool{}.Locate(known, seen)
	switch {
	case !isPulumi:
		return known, false
	case known.Directory != "" && !seen.IsEngine:
		return place, known.Tool == name
	}
	work := place.Path
	if seen.IsEngine && workFolderPattern.MatchString(work) {
		work = "" // A CLI that has only inherited sst's environment is not sst's, and has no event log there.
	}
	if folder, found := strings.CutSuffix(tool.Absolute(pulumi.Flags.Value(seen.Args, "--event-log", "")), "/"+eventLog); found {
		work = folder
	}
	match := workFolderPattern.FindStringSubmatch(work)
	oldMatch := oldWorkFolderPattern.FindStringSubmatch(place.Path)
	switch {
	case match != nil:
		place.Directory = match[1]
		place.EventLog = filepath.Join(work, eventLog)
	case oldMatch != nil:
		place.Directory = oldMatch[1]
		work = place.Path
	default:
		return known, false
	}
	variables, _ := seen.Env([]string{"HOME", "XDG_CONFIG_HOME", "PULUMI_HOME", "SST_AWS_REGION"}) // Without them the home is not found.
	place.Tool = name
	place.Organization = ""
	place.Backend = runs.Backend{
		Kind: report.BackendFile, Path: work,
		Home:    cmp.Or(tool.Absolute(variables["PULUMI_HOME"]), configFolder(variables)), // sst points Pulumi at its own.
		Profile: place.Profile, Region: tool.Clip(variables["SST_AWS_REGION"]), Endpoint: place.Endpoint,
		Config: known.Config,
	}
	if len(seen.ParentArgs) > 0 && filepath.Base(seen.ParentArgs[0]) == name {
		// The app's folder is the one that holds its config file.
		place.Config = tool.Below(place.Directory, filepath.Base(cmp.Or(flagValue(seen.ParentArgs, "--config"), defaultConfig)))
	}
	return place, true
}

func flagValue(args []string, flag string) string { return tool.Flags{}.Value(args, flag, "") }

// configFolder is where sst keeps its programs, and the state of a local home.
func configFolder(variables map[string]string) string {
	if runtime.GOOS == "darwin" {
		return tool.Below(variables["HOME"], "Library/Application Support/sst")
	}
	return cmp.Or(tool.Below(variables["XDG_CONFIG_HOME"], "sst"), tool.Below(variables["HOME"], ".config/sst"))
}

// MayLock leaves out `sst diff`, and what `sst dev` leaves between deploys, which has no work folder.
func (Tool) MayLock(run *report.Run) bool {
	return run.Backend.Path != "" && pulumi.Tool{}.MayLock(run)
}

// Complete reads the app, the stage and the region from the work folder. That has to happen while the run lives, since
// sst deletes the folder at the end.
func (Tool) Complete(run report.Run) report.Run {
	work := storage.Folder{Path: run.Backend.Path, UID: run.UID}
	if run.Project == "" {
		run.Project = onlyEntry(work, ".pulumi/stacks", "")
	}
	if run.Stack == "" && storage.CheckName(run.Project) == nil {
		run.Stack = onlyEntry(work, ".pulumi/stacks/"+run.Project, ".json")
	}
	if run.Backend.Region == "" && run.Backend.Path != "" {
		region, _, _ := storage.Decode(work, eventLog, decodeRegion) // Without it, the caller's own applies.
		run.Backend.Region = string(region)
	}
	run.Organization = ""
	return run
}

// InFlight reads the work folder, which is an ordinary backend of Pulumi's.
func (Tool) InFlight(run report.Run) (tool.State, error) { return pulumi.Tool{}.InFlight(run) }

// onlyEntry returns the name, less the suffix, of the one entry that has the suffix.
func onlyEntry(folder storage.Folder, key, suffix string) string {
	entries, _ := folder.List(key) // Without them the name stays unknown.
	entries = slices.DeleteFunc(entries, func(entry storage.Object) bool { return !strings.HasSuffix(storage.Name(entry), suffix) })
	if len(entries) != 1 {
		return ""
	}
	return strings.TrimSuffix(storage.Name(entries[0]), suffix)
}

// region is the AWS region of an update.
type region string

// Size is the memory that it holds.
func (r region) Size() int { return len(r) }

// decodeRegion reads the first events of the log, among which is the configuration that the update ran with.
func decodeRegion(log io.Reader) (region, error) {
	const startOfLog = 256 << 10
	events := json.NewDecoder(io.LimitReader(log, startOfLog))
	for {
		var event struct {
			PreludeEvent *struct{ Config map[string]string }
		}
		if events.Decode(&event) != nil {
			return "", storage.ErrDamaged
		}
		if event.PreludeEvent != nil {
			return region(tool.Clip(event.PreludeEvent.Config["aws:region"])), nil
		}
	}
}

// RunsIn makes up a run for each work folder of the app, newest first, and then one for each app that has a config file.
func (t Tool) RunsIn(directory string, wanted tool.Name) ([]report.Run, error) {
	uid := uint32(os.Geteuid())
	variables, _ := tool.OwnEnvironment([]string{"HOME", "XDG_CONFIG_HOME"}) // It cannot fail.
	for app := range (storage.Folder{Path: directory, UID: uid}).Upwards() {
		if !app.Has(".sst") && !app.Has(defaultConfig) {
			continue
		}
		template := report.Run{
			Tool: name, State: report.RunEnded, Directory: app.Path, UID: uid, Backend: report.Backend{Home: configFolder(variables)},
		}
		entries, err := app.List(".sst/pulumi")
		var found []report.Run
		for _, entry := range entries {
			work := app.File(entry.Key)
			if workFolderPattern.MatchString(work) && app.Has(entry.Key+workLocks) {
				run := template
				run.Backend.Kind = report.BackendFile
				run.Backend.Path = work
				found = append(found, t.Complete(run))
			}
		}
		for _, config := range configsIn(app) {
			run := template
			run.Project = config.app
			run.Stack = wanted.Stack
			run.Backend.Config = config.file
			run.Backend.Region = config.region
			found = append(found, run)
		}
		return found, err
	}
	return nil, nil
}
