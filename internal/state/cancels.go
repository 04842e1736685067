package state

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/pkg/policy/table"
)

const (
	cancelVersion  = 1
	maxCancelSize  = 1 << 20
	maxKeptOutput  = 16 << 20
	keepCancelsFor = 24 * time.Hour
)

// Cancels holds a record of each cancel that is under way, and the output that was kept during it. A record is two files:
// NAME.json describes it, and NAME.log has the output. Its writer holds a lock on the second until the cancel is over.
type Cancels struct{ folder Folder }

// CancelSubject says what is being cancelled.
type CancelSubject struct {
	Version int `json:"version"`
	// Job is a digest of the CI job's identity, or empty outside a job.
	Job string `json:"job,omitempty"`
	// Mark is the value of REAPERD_EXEC below the exec that is cancelling, if it is one.
	Mark string `json:"mark,omitempty"`
	// Runs are what a filter is applied to.
	Runs []report.Run `json:"runs"`
}

// OpenCancels returns the records of cancels in a state folder. It does not touch the disk.
func OpenCancels(stateDir string) Cancels { return Cancels{folder: At(stateDir).Sub("cancels")} }

// JobVariables tell one job from another on GitHub, GitLab, Buildkite, CircleCI, Jenkins, Azure Pipelines and Bitbucket.
var JobVariables = []string{
	"RUNNER_TRACKING_ID", "CI_JOB_ID", "BUILDKITE_JOB_ID", "CIRCLE_WORKFLOW_JOB_ID", "BUILD_TAG", "SYSTEM_JOBID", "BUILD_BUILDID",
	"BITBUCKET_STEP_UUID",
}

// thisJob tells the jobs of a runner apart. A runner hides only a job's own secrets, so no job may print another's output.
func thisJob() string {
	identity := ""
	for _, name := range JobVariables {
		identity += os.Getenv(name)
	}
	if identity == "" {
		identity = os.Getenv(table.JobVariable) // act sets none, and the Action's mark then stands in.
	}
	if identity == "" {
		return ""
	}
	digest := sha256.Sum256([]byte(identity))
	return hex.EncodeToString(digest[:8])
}

// Prune removes the output that nobody has asked for in a day, since it may hold secrets.
func (c Cancels) Prune() { c.folder.Prune(keepCancelsFor, func(string) bool { return false }) }

// CancelWriter is the record of a cancel, for the process that carries it out. Its Write keeps output.
type CancelWriter struct {
	folder Folder
	name   string

	mutex sync.Mutex
	log   *os.File
	size  int
}

// Begin records a cancel that `reaperd wait` is to wait for, until it is closed or its process ends.
func (c Cancels) Begin(subject CancelSubject) (*CancelWriter, error) {
	// The names sort by time, so that several outputs are printed in their order.
	w := &CancelWriter{folder: c.folder, name: time.Now().UTC().Format("20060102T150405_") + rand.Text()}
	var err error
	w.log, _, err = c.folder.OpenToAppend(w.name + ".log")
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(w.log.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil {
		err = w.Describe(subject)
	}
	if err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// Describe replaces the subject. It fills in the version and the job.
func (w *CancelWriter) Describe(subject CancelSubject) error {
	subject.Version = cancelVersion
	subject.Job = thisJob()
	data, err := json.Marshal(subject)
	if err != nil {
		return err
	}
	return w.folder.Replace(w.name+".json", data, OutlastsReaperd)
}

// Write is safe for concurrent use. Past 16 MiB it says once that the rest is dropped.
func (w *CancelWriter) Write(data []byte) (int, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.size > maxKeptOutput {
		return len(data), nil
	}
	written, err := w.log.Write(data)
	w.size += written
	if w.size > maxKeptOutput {
		_, err = w.log.WriteString("\nreaperd: the rest of the output was too much to keep\n")
	}
	return written, err
}

// Close says that the cancel is over. The record stays only if it has output.
func (w *CancelWriter) Close() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.size == 0 {
		removeCancel(w.folder, w.name)
	}
	_ = w.log.Close() // Each write has reported its own error.
}

// removeCancel reports no error, since a record that stays is pruned after a day.
func removeCancel(folder Folder, name string) {
	_ = folder.Remove(name + ".json")
	_ = folder.Remove(name + ".log")
}

// Cancel is the record of a cancel, for a reader.
type Cancel struct {
	CancelSubject
	Name   string
	folder Folder
}

// List returns the records that can be read and trusted, the oldest first.
func (c Cancels) List() ([]Cancel, error) {
	var found []Cancel
	isSubject := func(name string) bool { return strings.HasSuffix(name, ".json") }
	err := c.folder.Load(isSubject, maxCancelSize, func(file File) {
		cancel := Cancel{Name: strings.TrimSuffix(file.Name, ".json"), folder: c.folder}
		if file.Err != nil || !c.folder.Trusts(file.Owner) {
			return
		}
		if json.Unmarshal(file.Data, &cancel.CancelSubject) == nil && cancel.Version == cancelVersion {
			found = append(found, cancel)
		}
	})
	return found, err
}

// IsOfThisJob reports whether the caller belongs to the same CI job as the cancel, or neither belongs to any.
func (c Cancel) IsOfThisJob() bool { return c.Job == thisJob() }

// Read returns the kept output from the offset on, and whether the cancel is still under way. Once it is not, the output
// is complete.
func (c Cancel) Read(offset int64) (output []byte, isUnderWay bool, err error) {
	log, _, err := c.folder.Open(c.Name + ".log")
	if err != nil {
		return nil, false, err
	}
	defer func() { _ = log.Close() }() // It was only read.
	isUnderWay = errors.Is(syscall.Flock(int(log.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
	output, err = io.ReadAll(io.NewSectionReader(log, offset, 2*maxKeptOutput))
	return output, isUnderWay, err
}

// Remove is for a record whose output has been shown.
func (c Cancel) Remove() { removeCancel(c.folder, c.Name) }
