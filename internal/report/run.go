package report

import (
	"time"

	"github.com/reaperd/reaperd/pkg/policy/runs"
)

// The states of a Run.
const (
	RunRunning = "running"
	// RunCrashed means that it left a proved orphan.
	RunCrashed = "crashed"
	// RunEnded means that its engine has gone, and nothing proves a crash.
	RunEnded = "ended"
)

// Run is one execution of an engine, with all that it started. An empty field is unknown.
type Run struct {
	// ID is opaque, and names the run for the length of a boot.
	ID    string `json:"id"`
	State string `json:"state"`
	// Tool is pulumi, sst, another pack's name, or the name of a user's rule.
	Tool string `json:"tool"`
	// Program is the name of the tool's program, where a pack covers several.
	Program      string `json:"program,omitempty"`
	Operation    string `json:"operation,omitempty"`
	Organization string `json:"organization,omitempty"`
	Project      string `json:"project,omitempty"`
	Stack        string `json:"stack,omitempty"`
	// Directory is where the user ran it.
	Directory string `json:"directory,omitempty"`
	UID       uint32 `json:"uid"`
	User      string `json:"user,omitempty"`
	// EnginePID is the pid that its CLI has, or had.
	EnginePID int `json:"engine_pid,omitempty"`
	// EngineStart is the kernel's raw start time of that CLI, which with the pid tells one process from another.
	EngineStart uint64    `json:"engine_start,omitempty"`
	Started     time.Time `json:"started,omitzero"`
	// Ended is when a daemon found its engine gone.
	Ended   time.Time `json:"ended,omitzero"`
	Backend Backend   `json:"backend,omitzero"`
	// SkipsCheckpoints is set when it stores its state only at the end, so that a crash loses all of its work.
	SkipsCheckpoints bool `json:"skips_checkpoints,omitempty"`
	// Phase says whether it was changing things when it was last seen.
	Phase runs.Phase `json:"phase,omitempty"`
	// NeedsRecovery is set when `reaperd recover` has steps for its stack.
	NeedsRecovery bool `json:"needs_recovery,omitempty"`
	// Damage says why. It is absent until the stack has been examined.
	Damage *Damage `json:"damage,omitempty"`
}

// Damage is the short form of a [StackRecovery], which a status carries.
type Damage struct {
	// Run is the ID of the run that explains it best. All the runs that led to one stack name the same.
	Run     string `json:"run"`
	Summary string `json:"summary"`
	// Lock is the state of the lock that matters most.
	Lock string `json:"lock"`
	// Presumed is that of the lock. See [Lock].
	Presumed bool `json:"-"`
	// Unlockable is set when the lock is proved dead, and nothing of its run is still at work.
	Unlockable bool `json:"unlockable,omitempty"`
	// Workers counts the providers and the children that may still be at work.
	Workers int `json:"workers,omitempty"`
	// Pending describes the first few of the PendingOperations.
	PendingOperations int         `json:"pending_operations"`
	Pending           []Operation `json:"pending,omitempty"`
}

// Backend says where a run keeps its state. No field holds a secret.
type Backend struct {
	Kind string `json:"kind,omitempty"` // file or remote
	Path string `json:"path,omitempty"` // of a file backend; under SST, the update's work folder
	// URL is that of a remote backend, with only the parameters that are known to hold no secret.
	URL string `json:"url,omitempty"`
	// Home is the tool's own folder for this user: Pulumi's holds the login, and SST's the locks of a local home.
	Home string `json:"home,omitempty"`
	// Login is the folder of the user's login, if that is not Home.
	Login string `json:"login,omitempty"`
	// Config is SST's config file.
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

// The kinds of Backend.
const (
	BackendFile   = "file"
	BackendRemote = "remote"
)
