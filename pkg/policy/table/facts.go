// Package table builds the process table for one look, which is one reading of the host. It says what each process is,
// by the rules, and how the processes are related. It decides nothing and remembers nothing.
package table

import (
	"iter"
	"net/netip"

	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Facts is [scan.Snapshot], as an interface so that tests can judge hosts that they made up.
type Facts interface {
	Self() int
	Watched() []int
	FoldsPathCase() bool
	Process(pid int) (proc.Process, error)
	Args(pid int) ([]string, error)
	Env(pid int, names []string) (map[string]string, error)
	Directory(pid int) (string, error)
	UserName(uid uint32) (string, error)
	Traced(pid int) (bool, error)
	Network(pid int) (uint64, error)
	Children(pid int) ([]int, error)
	Group(pgid int) ([]int, error)
	Streams(pid int) ([3]proc.Stream, error)
	Stream(pid, fd int) (proc.Stream, error)
	Sockets(pid int) ([]proc.Socket, error)
	Listeners(pid int, address netip.AddrPort, mayDial bool) ([]proc.Socket, error)
	Holders(end proc.End, near int) iter.Seq2[int, error]
	Traffic(pid int) (map[proc.End]uint64, error)
	FileUse(pid int) (proc.FileUse, error)
	Busy(pid int) (bool, error)
	RunTime(pid int) uint64
	Sampled(id proc.ID) (proc.Sampled, error)
	DatagramPeers(pid int) ([]netip.AddrPort, error)
	WriteCount(pid int) (proc.IOCount, error)
	HoldsFile(pid int, suffix string) (bool, error)
}

// ListenersOn returns the listeners that a connection from the process to the address could reach.
func (t *Table) ListenersOn(p *Process, address rules.Address, mayDial bool) ([]proc.Socket, error) {
	var all []proc.Socket
	for _, target := range address.Targets() {
		some, err := t.Listeners(p.PID, target, mayDial)
		if err != nil {
			return nil, err
		}
		all = append(all, some...)
	}
	return all, nil
}

// EnvOf returns a reader of the process's environment.
func (t *Table) EnvOf(p *Process) func(names []string) (map[string]string, error) {
	return func(names []string) (map[string]string, error) { return t.Env(p.PID, names) }
}
