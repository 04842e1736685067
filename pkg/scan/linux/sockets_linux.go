package linux

import (
	"errors"
	"fmt"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

type tableKind uint8

const (
	tcpListeners tableKind = iota // far cheaper for the kernel than tcpSockets
	tcpSockets
	unixSockets
)

type tableKey struct {
	network uint64
	kind    tableKind
}

// socketTable holds the sockets of one network namespace for the length of a scan.
type socketTable struct {
	all    []proc.Socket
	byEnd  map[proc.End][]proc.Socket
	byPort map[uint16][]proc.Socket // in place of byEnd, for tcpListeners
	lost   map[proc.End]bool        // Unix connections whose peer has closed
}

func (s *System) Listeners(pid int, address netip.AddrPort, _ bool) ([]proc.Socket, error) {
	table, err := s.table(pid, tcpListeners)
	if err != nil {
		return nil, err
	}
	return table.byPort[address.Port()], nil
}

func (s *System) Sockets(pid int) ([]proc.Socket, error) {
	descriptors, err := s.descriptors(pid)
	if err != nil {
		return nil, err
	}
	var sockets []proc.Socket
	var tcp, local *socketTable
	for _, d := range descriptors {
		inode, isSocket := parseInodeLink(d.target, "socket")
		if !isSocket {
			continue
		}
		if tcp == nil {
			tcp, err = s.table(d.pid, tcpSockets)
			if err != nil {
				return nil, err
			}
			local, err = s.table(d.pid, unixSockets)
			if err != nil {
				return nil, err
			}
		}
		end := inodeEnd(inode, socketEnd)
		sockets = append(sockets, tcp.byEnd[end]...)
		for _, socket := range local.byEnd[end] {
			peers := local.byEnd[socket.Peer]
			if socket.Peer != 0 && len(peers) == 1 {
				socket.PeerName = peers[0].Name
			}
			if socket.Listening || socket.Peer != 0 || d.tracePeer(inode, &socket) {
				sockets = append(sockets, socket)
			}
		}
	}
	return sockets, nil
}

// tracePeer fills in socket.PeerPID, which /proc/PID/net/unix leaves out. It returns false only if the peer is known to
// be gone.
func (d descriptor) tracePeer(inode uint64, socket *proc.Socket) bool {
	fd, err := d.borrow(inode)
	if err != nil {
		return true
	}
	defer closeFD(fd)
	if peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
		socket.PeerPID = int(peer.Pid)
	}
	lost, err := peerLost(fd, unix.POLLHUP)
	return err != nil || !lost
}

// table reads the sockets of the process's own network namespace: by sock_diag in ours, which is a hundred times
// cheaper, and from the process's /proc files in any other or when sock_diag fails.
func (s *System) table(pid int, kind tableKind) (*socketTable, error) {
	scan := s.scan.Load()
	network, err := s.networkIn(scan, pid)
	if err != nil {
		return nil, err
	}
	key := tableKey{network: network, kind: kind}
	if table, known := scan.tables.Load(key); known {
		return table.(*socketTable), nil
	}

	var table *socketTable
	own, ownErr := s.networkIn(scan, os.Getpid())
	if ownErr == nil && own == network {
		table, _ = diagTable(kind)
	}
	if table == nil {
		table, err = s.procTable(pid, kind)
		if err != nil {
			return nil, err
		}
		// The table is shared with others in the namespace, so it must not be that of a process that has just moved.
		networkAfter, err := s.Network(pid)
		if err != nil || networkAfter != network {
			return nil, errors.Join(err, errors.New("it left its network namespace while that was read"))
		}
	}
	if kind == tcpListeners {
		table.byPort = indexBy(table.all, func(socket *proc.Socket) uint16 { return socket.Local.Port() })
	} else {
		table.all = proc.WithoutClosedPeers(table.all, table.all)
		table.byEnd = indexBy(table.all, func(socket *proc.Socket) proc.End { return socket.End })
	}
	scan.tables.Store(key, table)
	return table, nil
}

func indexBy[K comparable](sockets []proc.Socket, keyOf func(*proc.Socket) K) map[K][]proc.Socket {
	index := make(map[K][]proc.Socket, len(sockets))
	for i := range sockets {
		key := keyOf(&sockets[i])
		if index[key] == nil {
			// Nearly every key has one socket, and slicing saves a copy.
			index[key] = sockets[i : i+1 : i+1]
		} else {
			index[key] = append(index[key], sockets[i])
		}
	}
	return index
}

func (s *System) networkIn(scan *scanCache, pid int) (uint64, error) {
	if network, known := scan.networks.Load(pid); known {
		return network.(uint64), nil
	}
	network, err := s.Network(pid)
	if err == nil {
		scan.networks.Store(pid, network)
	}
	return network, err
}

func (k tableKind) tcpStates() uint32 {
	if k == tcpListeners {
		return 1 << tcpListen
	}
	// A client that has shut down its sending side still waits for the answer.
	return 1<<tcpListen | 1<<tcpEstablished | 1<<tcpFinWait1 | 1<<tcpFinWait2 | 1<<tcpCloseWait
}

func (s *System) procTable(pid int, kind tableKind) (*socketTable, error) {
	if kind == unixSockets {
		sockets, err := readFile(s, procPath(pid, "net/unix"), isNotEnd, parseNetUnix)
		return &socketTable{all: sockets}, err
	}
	parse := func(data []byte) ([]proc.Socket, error) { return parseNetTCP(data, kind.tcpStates()) }
	// tcp6 is missing on a host without IPv6, which looks the same as a process that has gone. It is read first, so
	// that a successful read of tcp then rules out the second case.
	six, err := readFile(s, procPath(pid, "net/tcp6"), isNotEnd, parse)
	if err != nil && !errors.Is(err, proc.ErrGone) {
		return nil, err
	}
	four, err := readFile(s, procPath(pid, "net/tcp"), isNotEnd, parse)
	if errors.Is(err, proc.ErrGone) {
		if _, networkErr := s.Network(pid); networkErr == nil {
			err = fmt.Errorf("/proc/%d/net/tcp is missing", pid)
		}
	}
	return &socketTable{all: append(four, six...)}, err
}

func diagTable(kind tableKind) (*socketTable, error) {
	table := &socketTable{lost: map[proc.End]bool{}}
	addUnix := func(body []byte) error {
		found, err := parseUnixDiag(body)
		if found.peerLost {
			table.lost[found.socket.End] = true
		} else if !found.datagram {
			table.all = append(table.all, found.socket)
		}
		return err
	}
	addTCP := func(body []byte) error {
		socket, err := parseInetDiag(body)
		table.all = append(table.all, socket)
		return err
	}
	var err error
	if kind == unixSockets {
		err = dumpSockets(addUnix, unixDiagRequest())
	} else {
		err = dumpSockets(addTCP, inetDiagRequest(linuxInet, kind.tcpStates()), inetDiagRequest(linuxInet6, kind.tcpStates()))
	}
	if err != nil {
		return nil, err
	}
	return table, nil
}

func dumpSockets(use func(body []byte) error, requests ...[]byte) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return err
	}
	defer closeFD(fd)
	// Once connected, the socket takes messages from the kernel alone.
	if err := unix.Connect(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return err
	}
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for _, request := range requests {
		if _, err := retryInterrupted(func() (int, error) { return unix.Write(fd, request) }); err != nil {
			return err
		}
		for done := false; !done; {
			n, err := retryInterrupted(func() (int, error) {
				n, _, err := unix.Recvfrom(fd, buffer[:], unix.MSG_TRUNC)
				return n, err
			})
			if err != nil {
				return err
			}
			if n == 0 || n > bufferSize {
				return errors.New("netlink: cut-off reply")
			}
			done, err = parseNetlink(buffer[:n], use)
			if err != nil {
				return err
			}
		}
	}
	return nil
}
