package macos

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const (
	// PROX_FDTYPE_*
	typeVnode  = 1
	typeSocket = 2
	typePipe   = 6

	// PROC_PIDFD*INFO
	vnodeInfo  = 1
	socketInfo = 3
	pipeInfo   = 6

	vnodeSize = 176
	pipeSize  = 184
)

type descriptor struct {
	fd   int
	kind uint32
}

func (k kernel) descriptors(pid int) ([]descriptor, error) {
	const (
		// PROC_PIDLISTFDS
		flavor = 1
		size   = 8
		kindAt = 4
	)
	raw, err := k.list(callPIDInfo, pid, flavor, size)
	if err != nil {
		return nil, readError("the open files", err)
	}
	descriptors := make([]descriptor, 0, len(raw)/size)
	for raw := range slices.Chunk(raw, size) {
		descriptors = append(descriptors, descriptor{fd: intAt(raw, 0), kind: order.Uint32(raw[kindAt:])})
	}
	return descriptors, nil
}

func (k kernel) socket(pid, fd int) (anySocket, error) {
	raw, err := k.record(callFDInfo, pid, socketInfo, fd, socketSize)
	if err != nil {
		return anySocket{}, readError("a socket", err)
	}
	return parseSocket(raw)
}

func (k kernel) pipe(pid, fd int) (proc.Stream, error) {
	const (
		handleAt = 160
		peerAt   = 168
		statusAt = 176
		atEOF    = 0x80
	)
	raw, err := k.record(callFDInfo, pid, pipeInfo, fd, pipeSize)
	if err != nil {
		return proc.Stream{}, readError("a pipe", err)
	}
	near := proc.End(order.Uint64(raw[handleAt:]))
	far := proc.End(order.Uint64(raw[peerAt:]))
	// When the last holder closes one end, the kernel clears the other end's peer and sets its EOF flag, under one
	// lock. Both are required here, so that a kernel which hides the handles does not make every pipe look lost.
	if near == 0 || far == 0 && order.Uint32(raw[statusAt:])&atEOF == 0 {
		return proc.Stream{}, errors.New("the kernel hides the handles of pipes")
	}
	return proc.Stream{Kind: proc.Channel, Lost: far == 0, Far: far, End: near}, nil
}

// vnode describes an open file as a stream. Regular files and the null device are Inert. Terminals, named FIFOs and the
// rest are Devices.
func (s *System) vnode(pid, fd int) (proc.Stream, error) {
	const (
		modeAt   = 28
		deviceAt = 140
	)
	raw, err := s.kernel.record(callFDInfo, pid, vnodeInfo, fd, vnodeSize)
	if errors.Is(err, syscall.ENOENT) { // revoked, as a terminal is when its window closes
		return proc.Stream{Kind: proc.Device, HungUp: true}, nil
	}
	if err != nil {
		return proc.Stream{}, readError("an open file", err)
	}
	format := order.Uint16(raw[modeAt:]) & syscall.S_IFMT
	if format == syscall.S_IFREG || format == syscall.S_IFCHR && order.Uint32(raw[deviceAt:]) == s.nullDevice {
		return proc.Stream{Kind: proc.Inert}, nil
	}
	return proc.Stream{Kind: proc.Device}, nil
}

// Streams implements proc.System.
func (s *System) Streams(pid int) (streams [3]proc.Stream, err error) {
	if err := s.describe(pid, 0, streams[:]); err != nil {
		return [3]proc.Stream{}, err
	}
	return streams, nil
}

// Stream implements proc.System.
func (s *System) Stream(pid, fd int) (proc.Stream, error) {
	var one [1]proc.Stream
	if err := s.describe(pid, fd, one[:]); err != nil {
		return proc.Stream{}, err
	}
	return one[0], nil
}

// describe fills in streams, whose element i stands for descriptor first+i. It leaves those of closed descriptors
// alone.
func (s *System) describe(pid, first int, streams []proc.Stream) error {
	descriptors, err := s.kernel.descriptors(pid)
	if err != nil {
		return err
	}
	for _, d := range descriptors {
		if d.fd < first || d.fd-first >= len(streams) {
			continue
		}
		stream := proc.Stream{Kind: proc.Device}
		switch d.kind {
		case typePipe:
			stream, err = s.kernel.pipe(pid, d.fd)
		case typeSocket:
			var socket anySocket
			socket, err = s.kernel.socket(pid, d.fd)
			stream = socket.stream()
		case typeVnode:
			stream, err = s.vnode(pid, d.fd)
		}
		// A descriptor that was replaced meanwhile is an error too, because its replacement may have a peer.
		if err != nil {
			return fmt.Errorf("descriptor %d: %w", d.fd, err)
		}
		streams[d.fd-first] = stream
	}
	return nil
}

// eachChannel visits every socket of the process. If withPipes is set it also visits every pipe, as a socket that has
// only its End set.
func (k kernel) eachChannel(pid int, withPipes bool, visit func(anySocket)) error {
	descriptors, err := k.descriptors(pid)
	if err != nil {
		return err
	}
	for _, d := range descriptors {
		var held anySocket
		switch {
		case d.kind == typeSocket:
			held, err = k.socket(pid, d.fd)
		case d.kind == typePipe && withPipes:
			var pipe proc.Stream
			pipe, err = k.pipe(pid, d.fd)
			held.End = pipe.End
		default:
			continue
		}
		if errors.Is(err, syscall.EBADF) || errors.Is(err, syscall.ENOTSOCK) { // closed since it was listed
			continue
		}
		if err != nil {
			return err
		}
		visit(held)
	}
	return nil
}

// Ends implements proc.System.
func (s *System) Ends(pid int) ([]proc.End, error) {
	var ends []proc.End
	if err := s.kernel.eachChannel(pid, true, func(held anySocket) { ends = append(ends, held.End) }); err != nil {
		return nil, err
	}
	return ends, nil
}

// Sockets implements proc.System.
func (s *System) Sockets(pid int) ([]proc.Socket, error) {
	active, err := s.kernel.activeSockets(pid)
	var sockets []proc.Socket
	for _, socket := range active {
		sockets = append(sockets, socket.Socket)
	}
	if !slices.ContainsFunc(sockets, func(socket proc.Socket) bool { return socket.PeerStopped }) {
		return sockets, err
	}
	walk, err := s.scan.Load().ports.walk()
	if err != nil {
		return nil, err
	}
	return proc.WithoutClosedPeers(sockets, walk.all), nil
}

// DatagramPeers implements proc.System.
func (s *System) DatagramPeers(pid int) ([]netip.AddrPort, error) {
	var peers []netip.AddrPort
	err := s.kernel.eachChannel(pid, false, func(socket anySocket) {
		if socket.datagram {
			peers = append(peers, socket.datagramPeer)
		}
	})
	return peers, err
}

// activeSockets returns the listening and connected TCP and Unix stream sockets, each once.
func (k kernel) activeSockets(pid int) ([]anySocket, error) {
	var sockets []anySocket
	seen := make(map[proc.End]bool)
	err := k.eachChannel(pid, false, func(socket anySocket) {
		if socket.active && !seen[socket.End] {
			seen[socket.End] = true
			sockets = append(sockets, socket)
		}
	})
	if err != nil {
		return nil, err
	}
	return sockets, nil
}
