// Package view puts a report into words, for the terminal and the status page alike: what needs a person first, one
// block for each run, and the next command ready to paste.
//
// Its strings hold other processes' text, which whoever shows them must escape. A suggested command holds none, except for a
// stack's name that is made of plain characters.
package view

import (
	"cmp"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy/rules"
)

// Block is one run.
type Block struct {
	Key       string        `json:"key"`
	Title     string        `json:"title"`
	Operation string        `json:"operation,omitempty"`
	State     string        `json:"state"`
	Tone      terminal.Tone `json:"tone,omitempty"`
	Directory string        `json:"directory,omitempty"`
	User      string        `json:"user,omitempty"`
	Totals    string        `json:"totals,omitempty"`
	Notes     []Note        `json:"notes,omitempty"`
	Rows      []Row         `json:"rows,omitempty"`
	// Folded is set when the rows add little to the rest.
	Folded bool `json:"folded,omitempty"`
}

// Row is a process, or an action on one.
type Row struct {
	PID int `json:"pid"`
	// Word is the verdict or the outcome.
	Word   string        `json:"word"`
	Tone   terminal.Tone `json:"tone,omitempty"`
	What   string        `json:"what"`
	Depth  int           `json:"depth,omitempty"`
	Age    string        `json:"age"`
	CPU    string        `json:"cpu"`
	Memory string        `json:"memory"`
	Why    string        `json:"why,omitempty"`
	// Next says what will become of it.
	Next string `json:"next,omitempty"`
	// Time and Signal belong to an action.
	Time   string `json:"time,omitempty"`
	Signal string `json:"signal,omitempty"`
}

// Note is a sentence, which may lead up to a command.
type Note struct {
	Text    string        `json:"text"`
	Command string        `json:"command,omitempty"`
	Tone    terminal.Tone `json:"tone,omitempty"`
	// general is set when it is about the policy and not the run, so that a terminal says it only once.
	general bool
}

func notef(format string, args ...any) Note { return Note{Text: fmt.Sprintf(format, args...)} }

// Reader is who the words are for.
type Reader struct {
	Now time.Time
	// UID is that of the shell in which a command will be pasted, or AnyUser.
	UID int
	// Home is shown as ~.
	Home string
	// Config is the policy's file, if a pasted command would not find it by itself.
	Config string
	// DryRun is set when that policy lets nothing be signalled.
	DryRun bool
	// Filtered is set when the report holds only some runs. LeftOut counts the orphans of the others.
	Filtered bool
	LeftOut  int
	// All asks for the processes of healthy runs too.
	All bool
	// Proof asks for the whole proof of each action, in place of its short reason.
	Proof bool
	// FromDaemon is set when the report is the daemon's last scan, which may be out of date.
	FromDaemon bool
}

// AnyUser stands for a reader who needs sudo to signal anything.
const AnyUser = -1

func (r Reader) command(words ...string) string {
	if r.Config != "" {
		words = append(words, "--config", "'"+strings.ReplaceAll(r.Config, "'", `'\''`)+"'")
	}
	return "reaperd " + strings.Join(words, " ")
}

// sudo is what a command that signals a process of that user must start with.
func (r Reader) sudo(owner uint32) string {
	if r.UID == 0 || r.UID == int(owner) {
		return ""
	}
	return "sudo "
}

func (r Reader) since(then time.Time) string { return terminal.Duration(r.Now.Sub(then).Seconds()) }

// shorten writes the reader's home as ~.
func (r Reader) shorten(directory string) string {
	below, ok := strings.CutPrefix(directory+"/", r.Home+"/")
	if ok && r.Home != "" {
		return strings.TrimSuffix("~/"+below, "/")
	}
	return directory
}

// block starts the block of a run. The kind is its title if its stack is unknown.
func (r Reader) block(key string, run report.Run, kind string) Block {
	pack, _, _ := strings.Cut(kind, "-") // A pack's rules start with its name.
	if kind == "" || rules.HasUpdates(pack) {
		kind = "(unknown stack)"
	}
	return Block{
		Key: key, Title: cmp.Or(terminal.Stack(run.Project, run.Stack), kind), Directory: r.shorten(run.Directory),
		User: cmp.Or(run.User, fmt.Sprint("uid ", run.UID)),
	}
}

func newRow(s report.Subject, word, why string) Row {
	return Row{
		PID: s.PID, Word: word, Tone: terminal.ToneOf(word), What: What(s), Why: why,
		Age: terminal.Duration(s.AgeSeconds), CPU: fmt.Sprintf("%.0f%%", 100*s.CPUCores), Memory: terminal.Bytes(s.MemoryBytes),
	}
}

// What says in a few words what a process is.
func What(s report.Subject) string {
	if s.Descendant || s.Rule == "" {
		return Executable(s.Executable)
	}
	what := cmp.Or(s.What, s.Rule)
	pack, kind, _ := strings.Cut(s.Rule, "-")
	if rules.HasUpdates(pack) && s.What == "" { // from an older history
		what = strings.Replace(kind, "-", " ", 1)
	}
	// A provider's executable is called TOOL-resource-NAME or TOOL-provider-NAME, perhaps with its version after that.
	parts := strings.SplitN(s.Executable, "-", 3)
	if len(parts) == 3 && (parts[1] == "resource" || parts[1] == "provider") {
		name, _, _ := strings.Cut(parts[2], "_v")
		return what + " " + name
	}
	return what
}

// Executable gives the name by which people know a program. Node 24 and later name their process after its main thread.
func Executable(name string) string {
	if name == "MainThread" || name == "node-MainThread" {
		return "node"
	}
	if strings.Contains(name, "/") {
		return path.Base(name)
	}
	return name
}

// noticeableCores is the least CPU that is worth a mention.
const noticeableCores = 0.05

// usage adds up what some processes hold.
type usage struct {
	count  int
	memory uint64
	cores  float64
}

func (u *usage) add(s report.Subject) {
	u.count++
	u.memory += s.MemoryBytes
	u.cores += s.CPUCores
}

// held gives the memory, and the CPU if it would not read as zero.
func (u usage) held() string {
	if u.cores < noticeableCores {
		return terminal.Bytes(u.memory)
	}
	return fmt.Sprintf("%s and %.1f cores", terminal.Bytes(u.memory), u.cores)
}

func processCount(n int) string { return terminal.Count(n, "process", "processes") }
func orphanCount(n int) string  { return terminal.Count(n, "orphan", "orphans") }

func them(n int) string {
	if n == 1 {
		return "it"
	}
	return "them"
}

func portList(ports []uint16) string {
	names := make([]string, len(ports))
	for i, port := range ports {
		names[i] = ":" + strconv.Itoa(int(port))
	}
	return strings.Join(names, ", ")
}

func sentence(clause string) string { return capitalize(strings.TrimSuffix(clause, ".")) + "." }

// capitalize leaves alone a first word that is a name.
func capitalize(clause string) string {
	first, _, _ := strings.Cut(clause, " ")
	if first == "" || rules.IsDriver(first) || first == "reaperd" || strings.Trim(first, "abcdefghijklmnopqrstuvwxyz") != "" {
		return clause
	}
	return strings.ToUpper(clause[:1]) + clause[1:]
}
