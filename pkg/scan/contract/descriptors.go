package contract

import (
	"net/netip"
	"slices"

	"github.com/reaperd/reaperd/pkg/scan"
	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// firstFile is the descriptor of the first file that a child is given.
const firstFile = 3

func (t *trial) stream(pid, fd int) proc.Stream {
	return read(t, func(s *scan.Snapshot) (proc.Stream, error) { return s.Stream(pid, fd) })
}

// holds reports whether the process holds the end. Like the policy, it stops as soon as it finds that holder, since a
// later process may be unreadable.
func (t *trial) holds(pid int, end proc.End) bool {
	return read(t, func(s *scan.Snapshot) (bool, error) {
		for holder, err := range s.Holders(end, pid) {
			if holder == pid || err != nil {
				return holder == pid, err
			}
		}
		return false, nil
	})
}

func (t *trial) socket(pid int, what string, is func(proc.Socket) bool) proc.Socket {
	sockets := readFact(t, pid, (*scan.Snapshot).Sockets)
	i := slices.IndexFunc(sockets, is)
	t.expect(i >= 0, "%s is not among %+v", what, sockets)
	if i < 0 {
		return proc.Socket{}
	}
	return sockets[i]
}

func checkChannel(t *trial, open func() (File, File)) {
	far, near := open()
	pid := t.Start(nil, nil, near).PID()
	sibling := t.Start(nil, nil, near).PID()
	t.close(near)
	held := t.stream(pid, firstFile)
	t.expect(held.Kind == proc.Channel && !held.Lost && held.End != 0 && held.End != held.Far, "read %+v while it is open", held)
	t.expect(t.holds(t.self(), held.Far), "the holder of its far end is not found")
	t.expect(t.stream(sibling, firstFile).End == held.End, "two processes that share an end have different names for it")
	t.close(far)
	t.await("the loss", func() bool { return t.stream(pid, firstFile).Lost })
	t.expect(t.stream(pid, firstFile).End == held.End, "its end changed its name with the loss")
}

func checkFiles(t *trial) {
	const closed = 200
	pid := t.Start(nil, nil, t.Create("open.log")).PID()
	streams := readFact(t, pid, (*scan.Snapshot).Streams)
	t.expect(streams[0].Kind == proc.Channel && streams[1].Kind == proc.Channel && streams[2] == proc.Stream{},
		"read %+v for two pipes and the null device", streams)
	t.expect(t.stream(pid, firstFile) == proc.Stream{} && t.stream(pid, closed) == proc.Stream{}, "a file or a closed descriptor is not inert")
	holdsFile := func(suffix string) bool {
		return read(t, func(s *scan.Snapshot) (bool, error) { return s.HoldsFile(pid, suffix) })
	}
	t.expect(holdsFile("/open.log") && !holdsFile("/other.log"), "the open file is not told from another")
}

func checkWrites(t *trial) {
	_, pipe := t.Pipe()
	toFile := t.Start(nil, nil, t.Create("written.log"))
	toPipe := t.Start(nil, nil, pipe)
	written := func(child Child) uint64 { return readFact(t, child.PID(), (*scan.Snapshot).FileUse).Written }
	for range 2 {
		before := written(toFile)
		toFile.Do(Write)
		t.expect(written(toFile) != before, "a write to a file is not counted")
	}
	before := written(toPipe)
	toPipe.Do(Write)
	t.expect(written(toPipe) == before, "a write to a pipe is counted")
}

func checkTerminal(t *trial) {
	terminal, window := t.Terminal()
	pid := t.Start(nil, nil, terminal).PID()
	open := t.stream(pid, firstFile)
	t.expect(open == proc.Stream{Kind: proc.Device}, "read %+v while it is open", open)
	t.close(window)
	t.await("the hang-up", func() bool { return t.stream(pid, firstFile).HungUp })
}

func checkTCP(t *trial) {
	c := t.Connect("tcp")
	// If there is no address, the stage has failed and reports why.
	address, _ := netip.ParseAddrPort(c.Address)
	client := t.Start(nil, nil, c.Client).PID()
	server := t.Start(nil, nil, c.Server).PID()
	listeners := func() []proc.Socket {
		return read(t, func(s *scan.Snapshot) ([]proc.Socket, error) { return s.Listeners(client, address, true) })
	}
	open := listeners()
	t.expect(len(open) == 1 && open[0].Local == address && t.holds(t.self(), open[0].End), "read the listeners %+v, or not their holder", open)
	from := t.socket(client, "the client's end", func(s proc.Socket) bool { return s.Remote == address }).Local
	t.socket(server, "the server's end", func(s proc.Socket) bool { return s.Local == address && s.Remote == from && !s.Listening })
	t.close(c.Listener)
	t.await("the port closed", func() bool { return len(listeners()) == 0 })
}

func checkTraffic(t *trial) {
	c := t.Connect("tcp")
	pid := t.Start(nil, nil, c.Client).PID()
	end := t.socket(pid, "the connection", func(s proc.Socket) bool { return !s.Unix }).End
	c.Send()
	before, counted := readFact(t, pid, (*scan.Snapshot).Traffic)[end]
	if !counted {
		t.promise = "this kernel does not count the data on a connection, so a deploy that has one is taken for live"
		return
	}
	t.expect(readFact(t, pid, (*scan.Snapshot).Traffic)[end] == before, "a silent connection has traffic")
	c.Send()
	t.await("the count change", func() bool { return readFact(t, pid, (*scan.Snapshot).Traffic)[end] != before })
}

func checkUnix(t *trial) {
	c := t.Connect("unix")
	client := t.Start(nil, nil, c.Client).PID()
	server := t.Start(nil, nil, c.Listener, c.Server).PID()
	t.socket(server, "the listener", func(s proc.Socket) bool { return s.Unix && s.Listening && s.Name == c.Address })
	accepted := t.socket(server, "the server's end", func(s proc.Socket) bool { return s.Unix && !s.Listening && s.Name == c.Address })
	t.socket(client, "the client's end", func(s proc.Socket) bool {
		return s.PeerName == c.Address && s.Peer == accepted.End && s.End == accepted.Peer
	})
}
