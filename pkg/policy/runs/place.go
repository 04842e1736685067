package runs

import (
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/table"
)

// Place says where a run was started, where it keeps its state, and what else a repair of its stack would need.
// An empty field is unknown. No field holds a secret.
type Place struct {
	// Tool is the name of the pack of the program that the person ran.
	Tool string `json:"tool"`
	// Program is that program's name, where a pack covers several.
	Program string `json:"program,omitempty"`
	// Directory is where the person ran it.
	Directory string `json:"directory,omitempty"`
	// Organization, Project and Stack are the parts of the stack's name that its command line or environment gives.
	Organization string `json:"organization,omitempty"`
	Project      string `json:"project,omitempty"`
	Stack        string `json:"stack,omitempty"`

	Backend
	// EventLog is a file that the engine's [rules.Driver] holds open for as long as it attends to the update.
	EventLog string `json:"event_log,omitempty"`
	// SkipsCheckpoints is set when the engine stores its state only at the end.
	SkipsCheckpoints bool `json:"skips_checkpoints,omitempty"`
	// Phase says whether the run was changing things when it was last seen.
	Phase Phase `json:"phase,omitempty"`
}

// Backend says where a run keeps its state, as far as its command line and environment show.
type Backend struct {
	// Kind is file or remote.
	Kind string `json:"backend_kind,omitempty"`
	// Path is the folder of a file backend, and URL the address of a remote one.
	Path string `json:"backend_path,omitempty"`
	URL  string `json:"backend_url,omitempty"`
	// Home is the tool's own folder for the user, and Login the folder of their login if that is another.
	Home  string `json:"home,omitempty"`
	Login string `json:"login,omitempty"`
	// Config is the file that chose the backend, if the person could have named another.
	Config string `json:"config,omitempty"`
	// Profile and Region name the cloud account's settings.
	Profile string `json:"profile,omitempty"`
	Region  string `json:"region,omitempty"`
	// Endpoint is the address of S3, where the environment or the AWS configuration names one.
	Endpoint string `json:"endpoint,omitempty"`
	// EndpointFile is the AWS configuration that may name the Endpoint. It is cleared once it has been read.
	EndpointFile string `json:"-"`
	// StorageAccount is Azure's, where the environment names it.
	StorageAccount string `json:"storage_account,omitempty"`
	// DefaultOrganization stands in where the stack's name has no organization.
	DefaultOrganization string `json:"default_organization,omitempty"`
}

// Phase is a part of a run. It is empty where that is not known.
type Phase string

// The phases.
const (
	// Previewing changes nothing, and may be followed by Applying.
	Previewing Phase = "previewing"
	Applying   Phase = "applying"
	// PreviewOnly is the one phase of a run that was asked to change nothing.
	PreviewOnly Phase = "preview-only"
)

// Sighting is one process of a run, from which a tool works out the run's [Place].
type Sighting struct {
	// Pack is the pack that knows the process, and Role its part in the run. An engine has no role.
	Pack     string
	Role     rules.Role
	IsEngine bool

	UID uint32
	// Directory is its working directory now.
	Directory string
	// Args is its command line, and ParentArgs that of an engine's parent. Each is nil if it cannot be read.
	Args, ParentArgs []string
	// Env reads the named variables of its environment.
	Env func(names []string) (map[string]string, error)
}

// Locator returns what is known of a run's Place after one more of its processes was seen. At the first call, known is
// zero. A Locator reads none of the run's files.
type Locator func(known Place, seen Sighting) Place

// locate shows the locator the first process of a run that can be read, and each plugin when it is new.
func (a *advance) locate(run *Run, p *table.Process, member *Member) {
	if member.Directory == "" {
		return
	}
	// An engine may change its directory a moment after it starts, which is before it has a plugin.
	earlier := a.memory.runs[run.ID]
	unsettled := p.Engine != nil && (earlier == nil || !earlier.HadPlugins)
	before := a.memory.memberOf(p)
	newPlugin := p.Role() != "" && (before == nil || before.Own == nil)
	if run.Place.Directory != "" && !unsettled && !newPlugin {
		return
	}
	if a.locator == nil {
		run.Place = Place{Tool: run.Pack, Directory: member.Directory}
		return
	}
	seen := Sighting{
		Pack: run.Pack, Role: p.Role(), IsEngine: p.Engine != nil, UID: p.UID, Directory: member.Directory, Env: a.table.EnvOf(p),
	}
	seen.Args, _ = a.table.Args(p.PID) // They were read a moment ago, and only add to the place.
	if seen.IsEngine && p.Parent != nil {
		seen.ParentArgs, _ = a.table.Args(p.Parent.PID)
	}
	run.Place = a.locator(run.Place, seen)
}
