// Package wire is what reaperd and reaperd-remote say to each other: one JSON Request on the program's stdin, then one JSON
// Response on its stdout, and so on until stdin closes. The first request opens one backend, which all later ones concern.
package wire

import "time"

// Version changes whenever the two programs of different releases could misunderstand each other.
const Version = 1

// Operation is what a Request asks for.
type Operation string

// The operations. On Pulumi Cloud a key is the path of a REST call, and only Get, Read and Post apply.
const (
	OpenBucket  Operation = "open-bucket"
	OpenSSTHome Operation = "open-sst-home"
	OpenCloud   Operation = "open-cloud"

	List Operation = "list"
	Stat Operation = "stat"
	// Get begins to read a key, and ends any earlier read. Read returns the next part.
	Get    Operation = "get"
	Read   Operation = "read"
	Delete Operation = "delete"
	Post   Operation = "post"
	// Put writes a key of SST's home.
	Put Operation = "put"
)

// Request is sent by reaperd.
type Request struct {
	Version   int       `json:"version"`
	Operation Operation `json:"operation"`

	URL     string `json:"url,omitempty"`
	Profile string `json:"profile,omitempty"`
	Region  string `json:"region,omitempty"`

	Key string `json:"key,omitempty"`
	// IfVersion is the Object.Version that a key must still have to be deleted or written. Empty means that it must not exist.
	IfVersion string `json:"if_version,omitempty"`
	Data      []byte `json:"data,omitempty"`
}

// Response is sent by reaperd-remote.
type Response struct {
	Failure *Failure `json:"failure,omitempty"`

	Bucket  string   `json:"bucket,omitempty"`
	Object  Object   `json:"object,omitzero"`
	Objects []Object `json:"objects,omitempty"`
	Data    []byte   `json:"data,omitempty"`
	// End is set with the last part of a read.
	End bool `json:"end,omitempty"`
}

// Object describes one key of a bucket.
type Object struct {
	Key      string    `json:"key"`
	Size     int64     `json:"size"`
	Modified time.Time `json:"modified"`
	// Version changes when the content does. A listing leaves it empty.
	Version  string `json:"version,omitempty"`
	IsFolder bool   `json:"is_folder,omitempty"`
}

// Failure is an error that can cross the pipe. Its Message is reaperd's own wording, and never quotes a backend or a library.
type Failure struct {
	Kind    FailureKind `json:"kind,omitempty"`
	Message string      `json:"message"`
}

func (f *Failure) Error() string { return f.Message }

// FailureKind marks the failures that a caller treats specially. It is empty for the rest.
type FailureKind string

// The kinds of failure.
const (
	NotFound      FailureKind = "not-found"
	Changed       FailureKind = "changed"
	NoCredentials FailureKind = "no-credentials"
)
