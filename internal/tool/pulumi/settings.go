package pulumi

import (
	"cmp"
	"crypto/sha1"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/storage"
)

const (
	defaultCloud = "https://api.pulumi.com"
	// selfManagedOrganization is the one organization of every backend but Pulumi Cloud.
	selfManagedOrganization = "organization"
	// startUpWrites is for how long after its start the CLI may itself rewrite the login and the selection.
	startUpWrites = 10 * time.Second
)

var (
	errNoProject    = errors.New("no Pulumi.yaml is in its directory or above")
	errStackUnknown = errors.New("its stack is not known")
)

// complete looks for the backend and the stack where the CLI does. With an error it still returns what it has found.
func complete(run report.Run) (report.Run, error) {
	found, projectErr := findProject(run.Directory, run.UID)
	if projectErr == nil && tool.Differ(run.Project, found.name) {
		projectErr = errors.New("its directory holds another project now")
	}
	if projectErr == nil {
		run.Project = found.name
	}
	if run.Backend.Kind == "" {
		if projectErr != nil {
			return run, projectErr
		}
		address, err := configuredAddress(&run, found)
		if err != nil {
			return run, err
		}
		run.Backend = withAddress(run.Backend, address, run.Directory, run.UID)
	}
	run.Backend = withConfiguredEndpoint(&run)
	if run.Stack == "" && projectErr == nil {
		selected := selectedStack(&run, found)
		// A team's stacks are seldom in a member's default organization, so the selection also says where to look for others.
		run.Organization = cmp.Or(run.Organization, selected.Organization)
		// Only an engine's own command line shows that it was given no other stack.
		if run.EnginePID != 0 {
			run.Stack = selected.Stack
		}
	}
	if !isCloud(run.Backend) {
		run.Organization = ""
	} else if run.Organization == "" {
		run.Organization = cmp.Or(run.Backend.DefaultOrganization, configuredOrganization(&run))
	}
	if addressOf(run.Backend) == "" {
		return run, errors.New("the address of its backend cannot be understood")
	}
	return run, nil
}

// configuredAddress returns the backend's URL for a run whose environment names none.
func configuredAddress(run *report.Run, found project) (string, error) {
	if run.Backend.Home == "" {
		return "", errors.New("its environment, which may name the backend, is not known")
	}
	if found.address != "" {
		return found.address, nil
	}
	folder := storage.Folder{Path: cmp.Or(run.Backend.Login, run.Backend.Home), UID: run.UID}
	login, file, err := storage.ReadFields[struct {
		Current   string
		Encrypted json.RawMessage `json:"$pulumiSecureStore"`
	}](folder, "credentials.json")
	switch {
	case storage.UnlessAbsent(err) != nil:
		return "", err
	case login.Encrypted != nil:
		return "", errors.New("the login is encrypted, so its backend is not known")
	case changedSinceStart(file, run):
		return "", errors.New("the login has changed since the deploy began, so its backend is not known")
	}
	return cmp.Or(login.Current, run.Backend.URL, defaultCloud), nil
}

// hasHiddenLogin reports whether a live run takes its backend from a login that is not the one at the same path here.
func hasHiddenLogin(run *report.Run) bool {
	if run.Backend.Kind != "" || run.State != report.RunRunning {
		return false
	}
	folder := storage.Folder{Path: cmp.Or(run.Backend.Login, run.Backend.Home), UID: run.UID}
	if !folder.IsAnotherFor(run.EnginePID) {
		return false
	}
	found, err := findProject(run.Directory, run.UID)
	return err != nil || found.address == ""
}

func changedSinceStart(file storage.Object, run *report.Run) bool {
	allowed := time.Second // A run without an engine is dated by its first plugin, which came after those writes.
	if run.EnginePID != 0 {
		allowed = startUpWrites
	}
	return !run.Started.IsZero() && file.Modified.After(run.Started.Add(allowed))
}

// selectedStack returns what `pulumi stack select` had chosen when the run began. It is zero if that is not known.
func selectedStack(run *report.Run, found project) tool.Name {
	home := storage.Folder{Path: run.Backend.Home, UID: run.UID}
	key := fmt.Sprintf("workspaces/%s-%x-workspace.json", found.name, sha1.Sum([]byte(found.file)))
	selection, file, err := storage.ReadFields[struct {
		Stack  string
		Stacks map[string]string
	}](home, key)
	if err != nil || changedSinceStart(file, run) {
		return tool.Name{}
	}
	var candidates []string
	for address, stack := range selection.Stacks {
		if withAddress(run.Backend, address, run.Directory, run.UID) == run.Backend {
			candidates = append(candidates, stack)
		}
	}
	switch len(candidates) {
	case 0:
		return parseStackName(selection.Stack)
	case 1:
		return parseStackName(candidates[0])
	}
	return tool.Name{} // The CLI keeps a selection for each spelling of a URL.
}

// configuredOrganization returns what `pulumi org set-default` has chosen, if anything.
func configuredOrganization(run *report.Run) string {
	folder := storage.Folder{Path: cmp.Or(run.Backend.Login, run.Backend.Home), UID: run.UID}
	config, _, _ := storage.ReadFields[struct { // Without it, the service is asked.
		Backends map[string]struct{ DefaultOrg string }
	}](folder, "config.json")
	return tool.Clip(config.Backends[run.Backend.URL].DefaultOrg)
}

// project is what reaperd takes from a Pulumi.yaml.
type project struct {
	file, name string
	// address is the project's own backend URL, if it has one.
	address string
}

func findProject(directory string, uid uint32) (project, error) {
	for folder := range (storage.Folder{Path: directory, UID: uid}).Upwards() {
		for _, fileName := range []string{"Pulumi.json", "Pulumi.yaml", "Pulumi.yml"} {
			found, _, err := storage.Decode(folder, fileName, decodeProject)
			if err == nil {
				found.file = folder.File(fileName)
				err = storage.CheckName(found.name)
			}
			if !errors.Is(err, fs.ErrNotExist) {
				return found, err
			}
		}
	}
	return project{}, errNoProject
}
