package policy

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	rootUID = 0
	alice   = 1000
	bob     = 1001
	// nameless has no entry in the user database.
	nameless = 4242
)

var errBroken = errors.New("input/output error")

// row is one made-up process.
type row struct {
	proc.Process
	args      []string
	env       map[string]string
	directory string
	openFile  string
	traced    bool
	busy      bool
	runTime   uint64
	sampled   proc.Sampled
	inDisk    bool
	sleeps    uint64
	reads     proc.IOCount
	maps      bool
	written   uint64
	progress  uint64
	writes    proc.IOCount
	network   uint64
	// isNew is set if it starts just after each look has listed its parent's children.
	isNew bool
	// A stream with a Far is lost once no row holds that end.
	streams [3]proc.Stream
	sockets []proc.Socket
	pipes   []proc.End
	// otherPipes are those that are no standard stream.
	otherPipes    []proc.Pipe
	datagramPeers []netip.AddrPort
}

// fact names one read. The key is a pid, or the group, user or end that the read is about.
type fact struct {
	method string
	key    int
}

// host is a made-up process table that answers as [scan.Snapshot] does.
type host struct {
	policy *Policy
	rows   map[int]*row
	self   int
	// unheld listeners have no holder that the caller may see.
	unheld []proc.Socket
	// macOS answers as a Mac does to alice.
	macOS bool

	broken map[fact]error
	asked  map[fact]bool
	dialed map[int]bool
	// samplingErr is set while the sampler is stuck.
	samplingErr error
	// onAsk lets a test change the host in the middle of a look.
	onAsk func()
	// unlisted is missing from the list of its group, as a process is that starts or exits during a look.
	unlisted *row

	lastPID int
	ticks   uint64
	lastEnd proc.End
}

func newHost(p *Policy) *host {
	tb := &host{policy: p, rows: map[int]*row{}, broken: map[fact]error{}, asked: map[fact]bool{}, dialed: map[int]bool{}}
	first := tb.spawn(&row{directory: "/", network: 1}, "/sbin/init").setsid()
	first.Init = true
	tb.self = tb.spawn(first, "reaperd", "run").setsid().as(alice).PID
	return tb
}

// spawn starts a child, which inherits what a real one does.
func (tb *host) spawn(parent *row, args ...string) *row {
	tb.lastPID++
	return tb.spawnWithPID(tb.lastPID, parent, args...)
}

func (tb *host) spawnWithPID(pid int, parent *row, args ...string) *row {
	tb.ticks++
	r := &row{
		Process: proc.Process{
			ID: proc.ID{PID: pid, Start: tb.ticks}, PPID: parent.PID, Group: parent.Group, Session: parent.Session,
			UID: parent.UID, EUID: parent.EUID,
		},
		env: map[string]string{}, directory: parent.directory, network: parent.network, streams: parent.streams,
	}
	maps.Copy(r.env, parent.env)
	tb.rows[pid] = r
	return r.exec(args...)
}

// fork starts a child that goes on running its parent's program.
func (tb *host) fork(parent *row) *row {
	child := tb.spawn(parent, parent.args...)
	child.Forked = true
	return child
}

func (r *row) exec(args ...string) *row {
	name := path.Base(args[0])
	r.Forked = false
	r.args, r.Name, r.Image = args, name[:min(len(name), 15)], r.Image+1
	return r
}

func (r *row) setsid() *row { r.Session, r.Group = r.PID, r.PID; return r }

func (r *row) setpgid() *row { r.Group = r.PID; return r }

func (r *row) as(uid uint32) *row { r.UID, r.EUID = uid, uid; return r }

// exit removes the processes, and gives their children to pid 1 of their container or of the host.
func (tb *host) exit(rows ...*row) {
	for _, r := range rows {
		adopter := tb.rows[r.PPID]
		for !adopter.Init {
			adopter = tb.rows[adopter.PPID]
		}
		delete(tb.rows, r.PID)
		for _, child := range tb.rows {
			if child.PPID == r.PID {
				child.PPID = adopter.PID
			}
		}
	}
}

// linger makes a zombie of the process.
func (tb *host) linger(r *row) {
	tb.exit(r)
	tb.rows[r.PID] = r
	r.State, r.sockets, r.pipes = proc.Zombie, nil, nil
}

func (tb *host) newEnd() proc.End {
	tb.lastEnd++
	return tb.lastEnd
}

// pipe gives the process new pipes on these streams, and the peer their far ends.
func (tb *host) pipe(r, peer *row, fds ...int) {
	for _, fd := range fds {
		r.streams[fd] = proc.Stream{Kind: proc.Channel, End: tb.newEnd(), Far: tb.newEnd()}
		peer.pipes = append(peer.pipes, r.streams[fd].Far)
	}
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

func (tb *host) listen(r *row, address string) proc.Socket {
	socket := proc.Socket{End: tb.newEnd(), Listening: true, Local: netip.MustParseAddrPort(address)}
	r.sockets = append(r.sockets, socket)
	return socket
}

// connect makes a TCP connection. A nil side is on another host.
func (tb *host) connect(client, server *row, address string) {
	from, to := netip.MustParseAddrPort(loopback(50000+int(tb.newEnd()))), netip.MustParseAddrPort(address)
	if client != nil {
		client.sockets = append(client.sockets, proc.Socket{End: tb.newEnd(), Local: from, Remote: to})
	}
	if server != nil {
		server.sockets = append(server.sockets, proc.Socket{End: tb.newEnd(), Local: to, Remote: from})
	}
}

// connectUnix makes a Unix connection, or a socket pair if there is no name.
func (tb *host) connectUnix(client, server *row, name string) {
	near, far := proc.Socket{End: tb.newEnd(), Unix: true}, proc.Socket{End: tb.newEnd(), Unix: true, Name: name}
	if tb.macOS {
		near.PeerPID, far.PeerPID = server.PID, client.PID
	} else {
		near.Peer, far.Peer = far.End, near.End
	}
	client.sockets, server.sockets = append(client.sockets, near), append(server.sockets, far)
}

func (tb *host) pids(test func(*row) bool) []int {
	var pids []int
	for pid := range tb.lastPID + 1 {
		if r := tb.rows[pid]; r != nil && test(r) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (r *row) holds(end proc.End) bool {
	return slices.Contains(r.pipes, end) || slices.ContainsFunc(r.sockets, func(s proc.Socket) bool { return s.End == end })
}

func (tb *host) anyHolds(end proc.End) bool {
	for _, r := range tb.rows {
		if r.holds(end) {
			return true
		}
	}
	return false
}

func (tb *host) denied(r *row) bool { return tb.macOS && r.UID != alice }

func (tb *host) ask(method string, key int) error {
	tb.asked[fact{method, key}] = true
	if tb.onAsk != nil {
		tb.onAsk()
	}
	return tb.broken[fact{method, key}]
}

// inspect answers a question about the inside of a running process.
func inspect[T any](tb *host, method string, pid int, read func(*row) T) (value T, err error) {
	r := tb.rows[pid]
	switch err := tb.ask(method, pid); {
	case r == nil || r.State == proc.Zombie:
		return value, proc.ErrGone
	case err != nil:
		return value, err
	case tb.denied(r):
		return value, proc.ErrDenied
	}
	return read(r), nil
}

func (tb *host) Self() int { return tb.self }

// Watched leaves out a CLI whose arguments cannot be read, as the scanner's filter would.
func (tb *host) Watched() []int {
	return tb.pids(func(r *row) bool {
		if r.State == proc.Zombie {
			return tb.policy.Selects(nil, r.Name)
		}
		hidden := tb.denied(r) || (r.Name == "pulumi" && tb.broken[fact{"Args", r.PID}] != nil)
		return !hidden && tb.policy.Selects(r.args, "")
	})
}

func (tb *host) Process(pid int) (proc.Process, error) {
	r := tb.rows[pid]
	if r == nil {
		return proc.Process{}, proc.ErrGone
	}
	if err := tb.ask("Process", pid); err != nil {
		return proc.Process{}, err
	}
	process := r.Process
	if tb.macOS && r.State == proc.Zombie {
		process.Session = 0
	}
	if tb.denied(r) {
		process.CPU, process.ChildWork = 0, 0
	}
	return process, nil
}

func (tb *host) Args(pid int) ([]string, error) {
	return inspect(tb, "Args", pid, func(r *row) []string { return r.args })
}

func (r *row) variables(names []string) map[string]string {
	values := maps.Clone(r.env)
	maps.DeleteFunc(values, func(name, _ string) bool { return !slices.Contains(names, name) })
	return values
}

func (tb *host) Env(pid int, names []string) (map[string]string, error) {
	values, err := inspect(tb, "Env", pid, func(r *row) map[string]string { return r.variables(names) })
	if err == nil && tb.macOS && tb.rows[pid].args[0] == "/bin/sh" {
		return nil, proc.ErrWithheld
	}
	return values, err
}

func (tb *host) Directory(pid int) (string, error) {
	return inspect(tb, "Directory", pid, func(r *row) string { return r.directory })
}

func (tb *host) UserName(uid uint32) (string, error) {
	if err := tb.ask("UserName", int(uid)); err != nil {
		return "", err
	}
	name, known := map[uint32]string{rootUID: "root", alice: "alice", bob: "bob"}[uid]
	if !known {
		return "", errors.New("unknown user")
	}
	return name, nil
}

func (tb *host) Traced(pid int) (bool, error) {
	return inspect(tb, "Traced", pid, func(r *row) bool { return r.traced })
}

func (tb *host) Network(pid int) (uint64, error) {
	return inspect(tb, "Network", pid, func(r *row) uint64 { return r.network })
}

func (tb *host) Children(pid int) ([]int, error) {
	if _, err := tb.Process(pid); err != nil {
		return nil, err
	}
	if err := tb.ask("Children", pid); err != nil {
		return nil, err
	}
	return tb.pids(func(r *row) bool { return r.PPID == pid && !r.isNew }), nil
}

func (tb *host) Group(pgid int) ([]int, error) {
	if err := tb.ask("Group", pgid); err != nil {
		return nil, err
	}
	return tb.pids(func(r *row) bool { return r.Group == pgid && r != tb.unlisted }), nil
}

func (tb *host) Streams(pid int) ([3]proc.Stream, error) {
	return inspect(tb, "Streams", pid, func(r *row) [3]proc.Stream {
		streams := r.streams
		for fd, stream := range streams {
			if stream.Far != 0 && !tb.anyHolds(stream.Far) {
				streams[fd] = proc.Stream{Kind: proc.Channel, Lost: true, End: stream.End}
			}
		}
		return streams
	})
}

func (tb *host) Stream(pid, fd int) (proc.Stream, error) {
	streams, err := tb.Streams(pid)
	return streams[fd], err
}

func (tb *host) FoldsPathCase() bool { return tb.macOS }

func (tb *host) Traffic(int) (map[proc.End]uint64, error) { return nil, nil }

func (tb *host) WriteCount(pid int) (proc.IOCount, error) {
	return inspect(tb, "WriteCount", pid, func(r *row) proc.IOCount { return r.writes })
}

func (tb *host) FileUse(pid int) (proc.FileUse, error) {
	return inspect(tb, "FileUse", pid, func(r *row) proc.FileUse {
		return proc.FileUse{
			Written: r.written, Progress: r.progress, MapsUncounted: r.maps, WaitsForDisk: r.inDisk, Sleeps: r.sleeps,
			Writes: r.writes, Reads: r.reads, Pipes: r.otherPipes,
		}
	})
}

func (tb *host) Busy(pid int) (bool, error) {
	return inspect(tb, "Busy", pid, func(r *row) bool { return r.busy })
}

func (tb *host) RunTime(pid int) uint64 {
	r := tb.rows[pid]
	if r == nil {
		return 0
	}
	return r.runTime
}

func (tb *host) Sampled(id proc.ID) (proc.Sampled, error) {
	return tb.rows[id.PID].sampled, tb.samplingErr
}

func (tb *host) DatagramPeers(pid int) ([]netip.AddrPort, error) {
	return inspect(tb, "DatagramPeers", pid, func(r *row) []netip.AddrPort { return r.datagramPeers })
}

func (tb *host) HoldsFile(pid int, suffix string) (bool, error) {
	return inspect(tb, "HoldsFile", pid, func(r *row) bool { return strings.HasSuffix(r.openFile, suffix) })
}

func (tb *host) Sockets(pid int) ([]proc.Socket, error) {
	return inspect(tb, "Sockets", pid, func(r *row) []proc.Socket { return r.sockets })
}

func (tb *host) Listeners(pid int, address netip.AddrPort, mayDial bool) ([]proc.Socket, error) {
	network, err := inspect(tb, "Listeners", pid, func(r *row) uint64 { return r.network })
	if err != nil {
		return nil, err
	}
	var found []proc.Socket
	collect := func(sockets []proc.Socket) {
		for _, s := range sockets {
			bound := s.Local.Addr()
			covers := bound == address.Addr() || (bound.IsUnspecified() && (bound.Is6() || address.Addr().Is4()))
			if s.Listening && covers && s.Local.Port() == address.Port() && !slices.Contains(found, s) {
				found = append(found, s)
			}
		}
	}
	inNetwork := func(denied bool) {
		for _, other := range tb.pids(func(r *row) bool { return r.network == network && tb.denied(r) == denied }) {
			collect(tb.rows[other].sockets)
		}
	}
	inNetwork(false)
	if tb.macOS && found == nil {
		if !mayDial {
			return nil, errors.New("only a connection attempt could tell")
		}
		tb.dialed[pid] = true
		inNetwork(true)
	}
	collect(tb.unheld)
	return found, nil
}

func (tb *host) Holders(end proc.End, _ int) iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		if end == 0 {
			return
		}
		// A failed walk misses the oldest holder, which is the likeliest to be the engine.
		pids, err := tb.pids(func(r *row) bool { return r.holds(end) && !tb.denied(r) }), tb.ask("Holders", int(end))
		slices.Reverse(pids)
		if err != nil && len(pids) > 0 {
			pids = pids[:len(pids)-1]
		}
		for _, pid := range pids {
			if !yield(pid, nil) {
				return
			}
		}
		if err != nil {
			yield(0, err)
		}
	}
}

// age lets time pass for every process.
func (tb *host) age(by time.Duration) {
	for _, r := range tb.rows {
		r.Age += by
	}
}
