package report

import "time"

// Diagnosis is the answer of `diagnose --json`. It holds names, ports and source lines, and no values.
type Diagnosis struct {
	Schema int       `json:"schema"`
	Time   time.Time `json:"time"`
	Run    Run       `json:"run"`
	// Update is absent if the run's engine has gone.
	Update         *Update `json:"update,omitempty"`
	WatchedSeconds float64 `json:"watched_seconds"`

	// Cause is the likeliest reading of the facts below. PID is the process that it is about, if there is one.
	Cause Cause `json:"cause"`
	PID   int   `json:"pid,omitempty"`

	// Processes holds the CLI's owner, the CLI, and the rest in tree order.
	Processes []Watched `json:"processes"`
	// PendingOperations counts the operations under way, and Pending describes the first hundred.
	// PendingUnknown says why the state could not be read.
	PendingOperations int         `json:"pending_operations"`
	Pending           []Operation `json:"pending,omitempty"`
	PendingUnknown    string      `json:"pending_unknown,omitempty"`
	// LastStep is when the state was last written, which is when a step last began or ended.
	LastStep time.Time `json:"last_step,omitzero"`

	// Askable is the pid of the run's Node program, which --inspect would ask. Refusal says why it may not.
	Askable    int         `json:"askable,omitempty"`
	Refusal    string      `json:"refusal,omitempty"`
	Inspection *Inspection `json:"inspection,omitempty"`
}

// Cause is what a run is stuck on.
type Cause string

// The causes, in the order in which they are tried.
const (
	CauseClosedPipe Cause = "closed-pipe" // an orphan spins on writes that fail
	CausePrompt     Cause = "prompt"      // the CLI waits for an answer
	CausePassword   Cause = "password"    // the kernel stopped a plugin whose child uses the terminal
	CauseStopped    Cause = "stopped"     // as by Ctrl-Z
	CauseDeadHelper Cause = "dead-helper" // the update waits for its owner, whose build helper has died
	CauseProgress   Cause = "progress"    // a step or a process began or ended while it was watched
	CauseBusy       Cause = "busy"        // a process used CPU throughout
	CauseNested     Cause = "nested"      // it waits for another tool's CLI, or another update
	CausePending    Cause = "pending"     // a provider has not finished an operation
	CauseOwner      Cause = "owner"       // it waits for an answer from its owner, such as sst
	CauseHolding    Cause = "holding"     // the program holds a child, a listener or a connection
	CauseIdle       Cause = "idle"        // the program holds nothing that shows from outside
	CauseEngine     Cause = "engine"      // there is no program, so the CLI itself has something to finish
	CauseOrphaned   Cause = "orphaned"    // there is no program, and nothing will tell the rest to exit
)

// Watched is what one process did while it was watched. Its CPUCores are those of that time.
type Watched struct {
	Subject
	// Verdict is empty for the CLI's owner.
	Verdict string `json:"verdict,omitempty"`
	Stopped bool   `json:"stopped,omitempty"`
	// Busy is set if it used CPU all the time, and not in one burst.
	Busy bool `json:"busy,omitempty"`
	// OutputLost is set if its stdout or stderr has no reader, and ClosedPipe if it also keeps writing there.
	OutputLost bool `json:"output_lost,omitempty"`
	ClosedPipe bool `json:"closed_pipe,omitempty"`
	// CallsOwner is set if it has a connection open to the CLI's owner.
	CallsOwner bool `json:"calls_owner,omitempty"`
	// Children and Listens are given for a program. They leave out what every healthy program has.
	Children []Child  `json:"children,omitempty"`
	Listens  []uint16 `json:"listens,omitempty"`
	// Connections are those that leave the run.
	Connections []Connection `json:"connections,omitempty"`
	// Unreadable says why its sockets are not known.
	Unreadable string `json:"unreadable,omitempty"`
}

// Connection is one that leaves a run.
type Connection struct {
	// Peer is an address and port, or the path of a Unix socket.
	Peer string `json:"peer"`
	// Traffic is silent or active, and empty where the system does not count.
	Traffic string `json:"traffic,omitempty"`
}

// The values of Connection.Traffic.
const (
	TrafficSilent = "silent"
	TrafficActive = "active"
)

// Inspection is what a Node program said of itself.
type Inspection struct {
	PID int `json:"pid"`
	// Running is set if the program was running code nearly all the time. Nothing else is then asked.
	Running *Place `json:"running,omitempty"`
	// Holders keep its event loop from ending.
	Holders []Holder `json:"holders,omitempty"`
	// Resources are declared and not yet registered. An SDK that does not keep that list gives none.
	Resources []WaitingResource `json:"resources,omitempty"`
	// Error says why there is no answer.
	Error string `json:"error,omitempty"`
	// Refused is set if reaperd or the person decided not to ask, so that no signal was sent.
	Refused bool `json:"refused,omitempty"`
	// CloserPID is set if the port may open later, or if PortOpen says that it could not be closed yet. That process
	// closes it, and ends with the program.
	CloserPID int  `json:"closer_pid,omitempty"`
	PortOpen  bool `json:"port_open,omitempty"`
}

// Place is a position in a source file.
type Place struct {
	Function string `json:"function,omitempty"`
	File     string `json:"file"`
	Line     int    `json:"line"`
	Column   int    `json:"column"`
	// Library is set for a file of a package, or one that a tool generated.
	Library bool `json:"library,omitempty"`
}

// Holder is something that keeps a Node program from exiting.
type Holder struct {
	Kind string `json:"kind"` // timer, server, connection, child, watcher, worker or other
	// Place is where its callback is defined.
	Place *Place `json:"place,omitempty"`
	// EverySeconds is set for a timer that repeats.
	EverySeconds float64 `json:"every_seconds,omitempty"`
	Port         uint16  `json:"port,omitempty"`
	PID          int     `json:"pid,omitempty"`
}

// WaitingResource is a resource that a program has declared, and not yet registered.
type WaitingResource struct {
	Type string `json:"type"`
	Name string `json:"name"`
	// WaitsFor is "engine" once the program has sent it, and "inputs" before.
	WaitsFor string `json:"waits_for"`
	// Place is where it is declared.
	Place *Place `json:"place,omitempty"`
}
